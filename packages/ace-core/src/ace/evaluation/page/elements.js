"use strict";
// The report's data, and the pieces that every part of the page is built from.

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const byId = (items) => new Map(items.map((item) => [item.id, item]));
const skills = byId(data.skills);
const runs = byId(data.runs);

const count = new Intl.NumberFormat("en").format;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const dates = new Intl.DateTimeFormat("en", { timeZone: "UTC", hourCycle: "h23", dateStyle: "medium", timeStyle: "short" });
const moment = (text) => `${dates.format(Date.parse(text))} UTC`;

const STATES = { served: "served", unapproved: "not approved", held: "held", removed: "removed", note: "for the developer" };
const OUTCOMES = { passed: "the agent passed", failed: "the agent failed", unknown: "no outcome" };

// Children that are strings become text nodes. Nothing on this page is ever parsed as markup.
function el(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  return add(node, ...children);
}

function add(node, ...children) {
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const soft = (text) => text && el("p", "soft", text);
const tag = (text, tone = "") => text && el("span", `tag ${tone}`, text);
const line = (label, text) => text && el("p", "", el("span", "soft", `${label}: `), text);
const link = (target, className, ...children) => Object.assign(el("a", className, ...children), { href: `#${target}` });
const rowLink = (kind, id, ...children) => link(`${kind}/${encodeURIComponent(id)}`, "row", ...children);
const diff = ({ before, after }) => [before && el("del", "", before), el(before ? "ins" : "p", "", after)];

// Only a page of rows is ever built, so the size of the book hardly matters.
function list(items, row, firstPage = 5) {
  if (!items?.length) return null;
  const [rows, more] = [el("div", "list"), el("button", "more")];
  let shown = 0;
  function extend(size) {
    const added = items.slice(shown, shown + size).map((item, index) => row(item, shown + index));
    shown += added.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
    more.remove();
    add(rows, added, shown < items.length && more);
    return added[0];
  }
  more.onclick = () => {
    const first = extend(100);
    if (!first.href) first.tabIndex = -1;
    first.focus();
  };
  extend(firstPage);
  return rows;
}

function meter(share) {
  const fill = el("span");
  fill.style.width = `${share * 100}%`;
  return el("span", "meter", fill);
}

const bar = ({ label, share, text }) => el("div", "bar", el("span", "", label), meter(share), el("span", "", text));

function command([label, text]) {
  const [code, copy] = [el("code", "", text), el("button", "", "Copy")];
  copy.ariaLive = "polite";
  copy.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // the browser keeps its clipboard from this page
    }
  };
  return el("div", "command", soft(label), code, copy);
}

const commands = (byLabel = {}) => Object.entries(byLabel).map(command);

function skillTags(skill) {
  const changeWaits = skill.state === "served" && skill.why_waiting;
  return el("span", "tags",
    el("code", "", skill.id), tag(STATES[skill.state]), tag(changeWaits && "a change waits"),
    tag(skill.pinned && "pinned"), tag(skill.inherited && "inherited"),
    tag(skill.helped && `helped ${count(skill.helped)}`, "good"), tag(skill.harmed && `harmed ${count(skill.harmed)}`, "bad"));
}

function skillRow(id, ...more) {
  const skill = skills.get(id);
  if (!skill) return el("div", "row", el("code", "", id), soft("Not in this book."));
  return rowLink("skill", id, el("b", "", skill.issue), el("span", "", skill.insight), ...more, skillTags(skill));
}

function runTags(run) {
  const outcome = OUTCOMES[run.outcome] + (run.judged ? ", as judged" : "");
  return el("span", "tags", el("code", "", run.place || run.id), tag(outcome, { passed: "good", failed: "bad" }[run.outcome]));
}

// A skill remembers a little of each run that taught it, even of one that this page does not list.
function runRow({ id, task, mistake }) {
  const run = runs.get(id);
  if (!run) return el("div", "row", el("b", "", task), el("span", "", mistake), el("code", "", id));
  const problem = run.state === "failed" && el("span", "bad", run.learning);
  return rowLink("run", id, el("b", "", run.task || "A run with no task line"), el("span", "", run.mistake), problem, runTags(run));
}

const skillList = (ids, firstPage) => list(ids, (id) => skillRow(id), firstPage);
const runList = (ids) => list(ids, (id) => runRow({ id }));
