// The dialog that shows one failure, skill, run or version. The address names it, so Back and links work.

const subject = (text) => Object.assign(el("h2", "", text), { id: "subject", tabIndex: -1 });
const part = (title, ...children) => children.flat().some(Boolean) && el("section", "", el("h3", "", title), ...children);
const someOf = (title, shown = [], total = 0) => (total > shown.length ? `${title} (${shown.length} of ${count(total)})` : title);

function failureDetails(position) {
  const kind = data.failures.kinds[position];
  return kind && [
    subject(kind.title),
    el("p", "", `In ${kind.rate}, of which ${count(kind.failed)} failed. ${kind.trend}`),
    part("Skills that answer it", skillList(kind.skills) ?? soft("None.")),
    part(someOf("Example runs", kind.examples, kind.count), runList(kind.examples)),
  ];
}

function skillDetails(id) {
  const skill = skills.get(id);
  const history = data.versions.flatMap((version) => version.edits.filter((edit) => edit.id === id).map((edit) => [version, edit]));
  const historyRow = ([version, edit]) =>
    rowLink("version", version.number, el("b", "", `Version ${version.number}: ${edit.verb}`), soft(moment(version.at)), edit.before && diff(edit));
  return skill && [
    subject(skill.issue),
    el("p", "", skill.insight),
    skillTags(skill),
    part("Why it waits", skill.why_waiting && el("p", "", skill.why_waiting), skill.proposal && diff(skill.proposal)),
    part("It would replace", skill.replaces && skillList([skill.replaces])),
    part("The words that it rests on", skill.quote && el("blockquote", "", skill.quote)),
    commands(skill.commands),
    part("Where it came from", list(skill.teachers, runRow) ?? soft(skill.origin)),
    part(someOf("Runs that it helped", skill.helped_runs, skill.helped), runList(skill.helped_runs)),
    part(someOf("Runs that it harmed", skill.harmed_runs, skill.harmed), runList(skill.harmed_runs)),
    line("Recorded runs that were given it", skill.outcomes),
    part("History", list(history, historyRow)),
  ];
}

function runDetails(id) {
  const run = runs.get(id);
  return run && [
    subject(run.task || "A run with no task line"),
    runTags(run),
    line("What decided it", run.step),
    line("Mistake", run.mistake),
    run.lessons.map((lesson) => line("Lesson", lesson)),
    line("Learning", run.learning),
    line("Recorded", moment(run.recorded_at)),
    commands(run.commands),
    part("Skills that it taught", skillList(run.taught)),
    part("Skills that it was given", skillList(run.given)),
  ];
}

function versionDetails(number) {
  const version = data.versions.find((each) => String(each.number) === number);
  const editRow = (edit) => rowLink("skill", edit.id, diff(edit), el("span", "tags", el("code", "", edit.id), tag(edit.verb)));
  return version && [
    subject(`Version ${version.number}: ${whatChanged(version)}`),
    el("p", "", version.why),
    soft(`${moment(version.at)}, by ${version.source}. It left ${plural(version.size, "active skill")}.`),
    list(version.edits, editRow, 10),
  ];
}

function whatChanged({ edits, cases }) {
  const counts = new Map();
  for (const { verb } of edits) counts.set(verb, (counts.get(verb) ?? 0) + 1);
  const parts = [...counts].map(([verb, number]) => `${count(number)} ${verb}`);
  return [...parts, cases && `${plural(cases, "case")} changed`].filter(Boolean).join(", ") || "erased";
}

const DETAILS = new Map([["failure", failureDetails], ["skill", skillDetails], ["run", runDetails], ["version", versionDetails]]);

function addressedDetails() {
  const [kind, id] = location.hash.slice(1).split("/");
  try {
    return DETAILS.get(kind)?.(decodeURIComponent(id));
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
}

function followAddress() {
  const [dialog, details] = [$("dialog"), addressedDetails()];
  if (!details) return dialog.close();
  $("#details").replaceChildren();
  add($("#details"), ...details);
  if (!dialog.open) dialog.showModal();
  $("#subject").focus();
  dialog.scrollTop = 0;
}

function startDetails() {
  const dialog = $("dialog");
  let opener;
  // Following a link to no element takes the focus away, so the dialog itself could not give it back.
  $("main").addEventListener("click", ({ target }) => (opener = target.closest("a.row")));
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.open) return;
    if (addressedDetails()) history.pushState(null, "", location.pathname);
    opener?.focus();
  });
  addEventListener("hashchange", followAddress);
  followAddress();
}
