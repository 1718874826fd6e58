// The page's sections, from the top.

function showOpening() {
  document.title = `${data.book} · ACE report`;
  add($("#about"), el("b", "", "ACE report"), ` · ${data.book} · version ${data.version} · ${moment(data.at)}`);
  $("h1").textContent = data.headline;
  Object.assign($("#note"), { textContent: data.note, hidden: !data.note });
}

function showFailures() {
  const { kinds, rest, notes } = data.failures;
  const row = (kind, position) =>
    rowLink("failure", position, el("span", "rank", String(position + 1)), el("b", "", kind.title),
      el("span", "share", meter(kind.count / kinds[0].count), el("span", "soft", kind.rate)));
  add($("#failures"),
    data.run_count && soft(`The agent: ${data.agent}.${kinds.length ? " Its commonest mistakes:" : ""}`),
    list(kinds, row), soft(kinds.length ? `Each title is in one run's words, with … for a name, id or amount. ${rest}` : rest),
    part("Notes for the developer", skillList(notes, 3)));
}

function showSummary() {
  const { given, waiting, learning } = data;
  const card = (target, title, text, tone, ...more) => link(target, `card ${tone}`, el("h2", "", title), el("p", "", text), more);
  add($("#summary"),
    card("given", "Agents are given", given.text, "", soft("A skill is a short rule, learned from runs and added to the agent's prompt.")),
    card("waiting", "Waiting for your approval", waiting.text, waiting.count ? "notice" : ""),
    card("learning", `Learning ${learning.state.toLowerCase()}`, learning.text, learning.needs_attention ? "alarm" : "", learning.problems.map(soft)));
}

function showGiven() {
  const { text, ids, is_whole: isWhole, command: prompt } = data.given;
  add($("#given"), el("p", "", text, !isWhole && " With no task named, they are these:"), skillList(ids),
    ids.length && command(["The exact text", prompt]));
}

function showWaiting() {
  const { text, ids, count: waits, command: review } = data.waiting;
  const row = (id) => {
    const { why_waiting: why, proposal } = skills.get(id);
    return skillRow(id, proposal && el("ins", "", proposal.after), el("span", "why", why));
  };
  add($("#waiting"), el("p", "", text), list(ids, row), waits && command(["See them all in a terminal", review]));
}

function showLearning() {
  const { text, problems, commands: next } = data.learning;
  const unlearned = data.runs.filter((run) => run.state === "failed");
  add($("#learning"), el("p", "", text), problems.map((problem) => el("p", "bad", problem)), list(unlearned, runRow), commands(next));
}

function showEvidence() {
  const result = ({ at, text, bars }) => el("div", "row", text && el("b", "", text), bars.map(bar), at && soft(moment(at)));
  const series = ({ name, agent, is_estimate: isEstimate, results }) =>
    el("section", "series", el("h3", "", name, agent && ` · ${agent}`, tag(isEstimate && "estimate")),
      isEstimate && soft("An estimate from logs: the model was asked again at each run's deciding step, and no tool was run."),
      list(results, result, 3));
  const unmeasured = "Not measured yet. Run ace eval on samples, or ace eval --runs on logs, or set a hold-out.";
  add($("#helps"), data.lift && part("In production", list([data.lift], result)), data.series.map(series),
    !data.lift && !data.series.length && el("p", "", unmeasured));
}

function showSpend() {
  const titles = { learning: "Learning", evaluation: "The agent's answers in evaluation and training" };
  for (const [purpose, { text, bars }] of Object.entries(data.spend)) {
    add($("#spend"), (bars.length || purpose === "learning") && el("section", purpose, el("h3", "", `${titles[purpose]}: ${text}`), list(bars, (day) => el("div", "row", bar(day)), 7)));
  }
}

const inState = (...states) => data.skills.filter((skill) => states.includes(skill.state));
const FILTERS = {
  "Everything": () => [...data.skills, ...data.runs],
  "Served skills": () => inState("served"),
  "Notes for the developer": () => inState("note"),
  "Skills that wait": () => data.skills.filter((skill) => skill.why_waiting),
  "Removed skills": () => inState("removed"),
  "All runs": () => data.runs,
  "Runs that the agent failed": () => data.runs.filter((run) => run.outcome === "failed"),
  "Runs that ACE could not learn from": () => data.runs.filter((run) => run.state === "failed"),
};

function showResults() {
  const sort = $("#sort").value;
  const found = search(FILTERS[$("#show").value](), $("#search").value.trim()).toSorted((a, b) => (b[sort] ?? 0) - (a[sort] ?? 0));
  const leftOut = data.run_count > data.runs.length ? ` This page has ${count(data.runs.length)} of the ${count(data.run_count)} runs; ace traces list searches all.` : "";
  $("#found").textContent = `${count(found.length)} found.${leftOut}`;
  $("#results").replaceChildren(list(found, (item) => (item.issue ? skillRow(item.id) : runRow(item)), 10) ?? "");
}

function startSearch() {
  add($("#show"), Object.keys(FILTERS).map((name) => el("option", "", name)));
  $("#find form").addEventListener("input", showResults);
  $("#find form").addEventListener("submit", (event) => event.preventDefault());
  showResults();
}

function showVersions() {
  const row = (version) =>
    rowLink("version", version.number, el("b", "", `Version ${version.number}: ${whatChanged(version)}`), el("span", "", version.why),
      el("span", "tags", el("span", "soft", moment(version.at)), tag(version.source)));
  add($("#versions"), list(data.versions, row) ?? el("p", "", "No changes yet."),
    data.counter_versions && soft(`Left out: ${plural(data.counter_versions, "version")} that changed only counters or evidence.`));
}

showOpening();
showFailures();
showSummary();
showGiven();
showWaiting();
showLearning();
showEvidence();
showSpend();
startSearch();
showVersions();
startDetails();
