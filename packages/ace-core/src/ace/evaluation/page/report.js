
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const count = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(share * 100)}%`;
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}`;
const money = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
const moment = (text) => (Number.isNaN(Date.parse(text)) ? text : `${momentOf(Date.parse(text))} UTC`);
const total = (items, value) => items.reduce((sum, item) => sum + value(item), 0);
const tokensOf = (day) => day.input_tokens + day.output_tokens;
const versionName = (number) => (number ? `version ${number}` : "no skills");

// Only a page of rows is ever built, so the size of the book hardly matters.
function fill(list, items, row, ifEmpty, page = 25) {
  let shown = 0;
  const more = el("button");
  function extend() {
    const rows = items.slice(shown, shown + (shown ? 100 : page)).map(row);
    shown += rows.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
    more.remove();
    list.append(...rows, ...(shown < items.length ? [more] : []));
    return rows[0];
  }
  more.onclick = () => (extend().querySelector("summary") ?? more).focus({ preventScroll: true });
  list.replaceChildren(...(items.length ? [] : [el("p", "soft", ifEmpty)]));
  extend();
  return list;
}

function folded(head, inside) {
  const details = el("details", "", el("summary", "", ...head));
  details.addEventListener("toggle", () => details.append(el("div", "inside", ...inside())), { once: true });
  return details;
}

const stat = (value, label, tone) => el("span", "", el("b", tone, value), el("small", "", label));
const line = (label, text) => text && el("p", "", el("span", "soft", `${label}: `), text);

function summarise() {
  const tile = (title, figure, detail, tone = "") =>
    el("div", "card", el("h3", "soft", title), el("p", `figure ${tone}`, figure), el("p", "soft", detail));
  const { lift, traces, spend } = data;
  const gain = lift?.gain;
  const unclear = gain && gain.low <= 0 && gain.high >= 0;
  const known = (side) => count(side.succeeded + side.failed);
  const runs = lift && `${known(lift.with_skills)} runs with skills, ${known(lift.held_out)} held out`;
  const interval = gain && `95% interval ${points(gain.low)} to ${points(gain.high)}${unclear ? ", so it may be chance" : ""}`;
  const unpriced = total(spend, (day) => day.unpriced_tokens);
  const active = data.skills.filter((skill) => skill.active).length;
  $("#tiles").append(
    gain
      ? tile("Lift in production", `${points(gain.value)} points`, `${interval}; ${runs}`, unclear ? "" : gain.low > 0 ? "good" : "bad")
      : tile("Lift in production", lift ? "Too little data" : "Not measured", runs || "Set a hold-out share to measure it"),
    tile("Active skills", count(active), `${count(data.skills.length - active)} held, removed or merged`),
    tile("Traces learned", count(traces.learned), `${count(traces.waiting)} waiting, ${count(traces.failed)} failed`),
    tile("Spend", money(total(spend, (day) => day.cost)),
      `${compact(total(spend, tokensOf))} tokens${unpriced ? `, of which ${compact(unpriced)} have no known price` : ""}`),
  );
}

function drawPlots() {
  const figure = (title, detail, body) => el("figure", "card", el("figcaption", "", el("h3", "", title), detail), body);
  const caption = (text) => el("p", "soft", text);

  // Scores on different samples do not compare, so each set has a plot of its own.
  const series = new Map();
  for (const score of data.scores.toReversed()) {
    if (!series.has(score.series)) series.set(score.series, new Map());
    if (!series.get(score.series).has(score.version)) series.get(score.series).set(score.version, score);
  }
  const sets = [...series.values()].map((set) => [...set.values()].sort((a, b) => a.version - b.version));
  const nameOf = ([first]) => `${first.name ?? "Unnamed"}, ${plural(first.scored + first.errors, "sample")}`;
  const scorePlot = (set) =>
    plot(
      set.map(({ version, score }) => ({ ...score, x: version, y: score.value, label: `${versionName(version)}: ${percent(score.value)}` })),
      { kind: "dots", top: 1, formatY: percent, formatX: versionName },
    );
  const holder = el("div", "", sets.length ? scorePlot(sets[0]) : "");
  const choice = el("select", "", ...sets.map((set) => el("option", "", nameOf(set))));
  choice.ariaLabel = "Samples";
  choice.onchange = () => holder.replaceChildren(scorePlot(sets[choice.selectedIndex]));
  const about = sets.length > 1 ? choice : caption(sets.length ? nameOf(sets[0]) : "Run ace eval to get a score.");

  const sizes = data.versions.toReversed().map(({ at, size }) => ({ x: Date.parse(at), y: size, label: `${moment(at)}: ${plural(size, "skill")}` }));
  const isBrief = sizes.length && sizes.at(-1).x - sizes[0].x < DAY;
  const isPriced = data.spend.some((day) => day.cost) && !data.spend.some((day) => day.unpriced_tokens);
  const days = data.spend.map((day) => ({
    x: Date.parse(day.day),
    y: isPriced ? day.cost : tokensOf(day),
    label: `${day.day}: ${money(day.cost)}, ${count(tokensOf(day))} tokens`,
  }));
  $("#plots").append(
    figure("Score, with 95% intervals", about, holder),
    figure("Book size", caption("Active skills"), plot(sizes, { kind: "steps", formatY: compact, formatX: isBrief ? timeOf : dayOf })),
    figure("Spend", caption(isPriced ? "US dollars a day" : "Tokens a day"),
      plot(days, { kind: "bars", formatY: isPriced ? (cost) => `$${cost && cost < 10 && cost >= 0.01 ? cost.toFixed(2) : +cost.toPrecision(2)}` : compact, formatX: dayOf })),
  );
}

const successRate = (skill) => skill.succeeded / (skill.succeeded + skill.failed);

function runRow(run) {
  const verb = { ADD: "Added", UPDATE: "Changed", TAG: "Rated", REMOVE: "Removed" }[run.operation_type] ?? "Seen";
  return el("div", "", el("p", "", `${verb} by `, el("code", "", run.trace_uid), run.display_name && ` ${run.display_name}`),
    line("Task", run.sample_question), line("Mistake", run.error_identification), line("Lesson", run.learning_text));
}

function skillRow(skill) {
  const tags = [skill.pinned && "pinned", skill.section === "harness" && "for the developer", skill.held ? "held" : !skill.active && "removed"];
  const words = el("span", "words", el("b", "", skill.issue), skill.insight !== skill.issue && el("span", "", skill.insight),
    el("span", "", el("code", "", skill.id), ...tags.map((tag) => tag && el("span", "tag", tag))));
  const stats = el("span", "stats",
    stat(count(skill.used_count), "injected"),
    stat(Number.isNaN(successRate(skill)) ? "–" : percent(successRate(skill)), "succeeded"),
    stat(count(skill.helpful_count), "helped", skill.helpful_count ? "good" : ""),
    stat(count(skill.harmful_count), "harmed", skill.harmful_count ? "bad" : ""));
  return folded([words, stats], () => [
    line("Recorded runs that were given it", `${count(skill.succeeded)} succeeded, ${count(skill.failed)} failed, ${count(skill.unknown)} with no outcome`),
    line("Keywords", skill.keywords.join(", ")),
    line("Last changed", moment(skill.updated_at)),
    el("h3", "", `Runs that taught it${skill.run_count > skill.runs.length ? ` (${skill.runs.length} of ${count(skill.run_count)})` : ""}`),
    fill(el("div", "list"), skill.runs, runRow, "None: it was written or imported."),
  ]);
}

function listSkills() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [show, sort] = [$("#show").value, $("#sort").value];
  const rank = {
    best: (skill) => (Number.isNaN(successRate(skill)) ? -2 : successRate(skill)),
    worst: (skill) => (Number.isNaN(successRate(skill)) ? -2 : -successRate(skill)),
  }[sort] ?? ((skill) => skill[sort]);
  const found = data.skills
    .filter((skill) => (show === "removed" ? !skill.active : skill.active && ["active", skill.section].includes(show)))
    .filter((skill) => words.every((word) => (skill.text ??= [skill.id, skill.issue, skill.insight, ...skill.keywords].join(" ").toLowerCase()).includes(word)))
    .sort((a, b) => (rank(a) < rank(b)) - (rank(a) > rank(b)));
  $("#found").textContent = `${count(found.length)} found`;
  fill($("#skills > .list"), found, skillRow, data.skills.length ? "No skill matches." : "No skills yet. Run ace learn to find some.");
}

function versionRow({ number, at, source, why, changes }) {
  const [added, removed] = [1, 2].map((side) => changes.filter((change) => !change[side]).length);
  const words = el("span", "words", el("b", "", `Version ${number}`, el("span", "tag", source)),
    why && el("span", "", why), el("span", "soft", moment(at)));
  const stats = el("span", "stats", stat(count(added), "added", added ? "good" : ""),
    stat(count(changes.length - added - removed), "changed"), stat(count(removed), "removed", removed ? "bad" : ""));
  const diff = ([id, before, after]) => el("div", "", el("code", "", id), before && el("del", "", before), after && el("ins", "", after));
  return folded([words, stats], () => [fill(el("div", "list"), changes, diff, "Only counters changed.")]);
}

function failureRow({ id, task, error, at }) {
  return el("div", "failure words", el("b", "", task), el("span", "bad", error), el("span", "soft", el("code", "", id), ` · ${moment(at)}`));
}

document.title = `${data.book} · ACE report`;
$("#title").textContent = data.book;
$("#subtitle").textContent = `Version ${data.versions[0]?.number ?? 0} · ${moment(data.at)}`;
Object.assign($("#note"), { textContent: data.note, hidden: !data.note });
summarise();
drawPlots();
listSkills();
for (const control of ["#search", "#show", "#sort"]) $(control).addEventListener("input", listSkills);
fill($("#versions > .list"), data.versions, versionRow, "No versions yet.", 10);
fill($("#failures > .list"), data.failures, failureRow, "No trace has failed.", 10);
if (data.failures.length) {
  const part = data.traces.failed > data.failures.length ? ` These are the first ${count(data.failures.length)} of ${count(data.traces.failed)}.` : "";
  $("#failures > p").textContent = `Nothing was learned from these; ace learn --retry-failed tries again.${part}`;
}
