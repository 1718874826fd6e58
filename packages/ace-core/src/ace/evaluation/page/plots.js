"use strict";

// Children that are strings become text nodes. Nothing on this page is ever parsed as markup.
function el(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

const dates = (options) => new Intl.DateTimeFormat("en", { timeZone: "UTC", hourCycle: "h23", ...options }).format;
const dayOf = dates({ month: "short", day: "numeric" });
const timeOf = dates({ timeStyle: "medium" });
const momentOf = dates({ dateStyle: "medium", timeStyle: "short" });
const DAY = 864e5;

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// Points have x, y and a label, and may have low and high. The kind is "dots", "steps" or "bars".
function plot(points, { kind, top, formatY, formatX }) {
  if (!points.length) return el("p", "soft", "Nothing yet.");
  const [left, right, upper, lower] = [42, 332, 8, 122];
  const [first, last] = [points[0], points.at(-1)];
  const margin = kind === "steps" ? 0 : kind === "bars" ? DAY / 2 : (last.x - first.x) / 20;
  const [start, span] = [first.x - margin, last.x - first.x + 2 * margin];
  top ??= roundUp(points.reduce((most, point) => Math.max(most, point.y), 0) || 1);
  const x = (value) => (span ? left + ((value - start) / span) * (right - left) : (left + right) / 2);
  const y = (value) => lower - (value / top) * (lower - upper);
  const label = `From ${first.label} to ${last.label}`;
  const svg = shape("svg", { viewBox: "0 0 336 142", role: "img", "aria-label": label });
  for (const value of top === 1 && kind === "steps" ? [0, 1] : [0, top / 2, top]) {
    svg.append(shape("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }));
    svg.append(shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, formatY(value)));
  }
  const ends = first.x === last.x ? [[first, x(first.x), "middle"]] : [[first, left, "start"], [last, right, "end"]];
  for (const [point, at, anchor] of ends) svg.append(shape("text", { x: at, y: 139, "text-anchor": anchor }, formatX(point.x)));
  const tip = (point) => shape("title", {}, point.label);
  if (kind === "bars") {
    const width = Math.min(28, ((right - left) * DAY * 0.7) / span);
    for (const point of points) {
      const box = { x: x(point.x) - width / 2, y: y(point.y), width, height: lower - y(point.y), rx: 1.5 };
      svg.append(shape("rect", { class: "mark", ...box }, tip(point)));
    }
    return svg;
  }
  const move = (point) => (kind === "steps" ? `H${x(point.x)}V${y(point.y)}` : `L${x(point.x)} ${y(point.y)}`);
  const path = `M${x(first.x)} ${y(first.y)}${points.map(move).join("")}`;
  if (kind === "steps") svg.append(shape("path", { class: "area", d: `${path}V${lower}H${x(first.x)}Z` }));
  svg.append(shape("path", { class: "line", d: path }));
  for (const point of kind === "steps" ? [last] : points) {
    const at = x(point.x);
    if ("low" in point) svg.append(shape("line", { class: "range", x1: at, x2: at, y1: y(point.low), y2: y(point.high) }));
    svg.append(shape("circle", { class: "mark", cx: at, cy: y(point.y), r: 3.5 }, tip(point)));
  }
  return svg;
}
