"""The work of `ace eval --runs`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ace.cli.common import command_settings, note, plural, say
from ace.cli.spending import approve, command_roles, estimate, make_ready, progress
from ace.evaluation import Comparison
from ace.evaluation.replay import UnseenRuns, evaluate_runs
from ace.providers.meter import metering
from ace.skillbook import Skillbook
from ace.text import clip, count_tokens
from ace.traces import FieldRules, redact, render
from ace.traces.files.reading import read_with_places

_LISTED = 10
_HOSTED_WORKERS = 8


def replay_runs(
    paths: Sequence[str],
    book: Skillbook,
    outcome: str | None,
    models: tuple[str | None, str | None, str | None],
    max_cost: float | None,
    workers: int | None,
    **options: Any,
) -> tuple[Comparison, UnseenRuns]:
    """`models` are the agent's, the judge's and their base URL, and `options` are those of `evaluate_runs`."""
    model, judge_model, base_url = models
    traces = read_with_places(paths, False, lambda folder: note(str(folder)))
    rules = FieldRules(outcome) if outcome is not None else None
    unseen = UnseenRuns.read(traces, book, rules, command_settings(model, base_url).redactor)
    for problem in unseen.problems[:_LISTED]:
        note(problem, "yellow")
    if unseen.runs and unseen.left_out:
        note(f"Runs left out: {unseen.describe_left_out()}.")
    agent = command_roles(model, base_url).agent
    judge = command_roles(judge_model, base_url).agent if judge_model else agent
    if judge.client.traits.is_easily_distracted:
        note("The local model passes many wrong replies. Name a stronger judge with --judge-model.", "yellow")
    sizes = [count_tokens(render(run.trace)) for run in unseen.runs.values()]
    count, skills = len(sizes), count_tokens(book.as_prompt())
    expected = estimate(agent, 2 * count, 2 * sum(sizes) + skills * count, 300 * count)
    expected += estimate(judge, 3 * count, 2 * sum(sizes) + 900 * count, 250 * count)
    approve(expected, max_cost)
    make_ready(*([agent, judge] if sizes else []))
    with metering(book.ledger, max_cost) as meter, progress("Replaying", 2 * count, meter, expected) as advance:
        result = evaluate_runs(
            unseen,
            agent.client,
            skillbook=book,
            judge_model=judge.client,
            workers=workers or agent.concurrency or _HOSTED_WORKERS,
            name=Path(paths[0]).name,
            on_progress=advance,
            **options,
        )
    return result, unseen


def as_json(result: Comparison, unseen: UnseenRuns) -> dict[str, Any]:
    shown = result.to_dict()
    for flip in (*shown["fixed"], *shown["broken"]):
        uid = result.samples[flip["sample"] - 1].id
        flip["place"] = unseen.places[uid]
        flip["mistakes"] = [redact(check.mistake) for check in unseen.checks.get(uid, ()) if check.mistake]
    return {**shown, "estimate": True, "left_out": dict(unseen.left_out), "problems": unseen.problems}


def show(result: Comparison, unseen: UnseenRuns) -> None:
    shown = as_json(result, unseen)
    for key, title, style in (("fixed", "Mended", "green"), ("broken", "Broken", "red")):
        for flip in shown[key][:_LISTED]:
            say(f"{title} {flip['place'] or flip['id']}: {clip(flip['question'], 80)}", style)
            for mistake in flip["mistakes"]:
                say(f"  Logged mistake: {clip(mistake, 300)}")
            say("  " + "  ->  ".join(clip(flip[side]["answer"], 100) for side in ("baseline", "candidate")))
    for error in shown["errors"][:_LISTED]:
        say(f"Error {error['id']} ({error['side']}): {clip(error['error'], 200)}", "yellow")
    if any(len(shown[kind]) > _LISTED for kind in ("fixed", "broken", "errors")):
        say("--json lists them all.")
    if gain := result.gain:
        before, after = (round(sum(side)) for side in zip(*result.pairs.values(), strict=True))
        other = f"with version {result.baseline.version}" if result.baseline.version else "without"
        runs = plural(len(result.pairs), "run")
        say(f"The deciding step was right in {after:,} of {runs} with the skills, and in {before:,} {other}.")
        flips = f"{len(result.fixed)} mended and {len(result.broken)} broken"
        say(f"Estimated gain: {gain.as_points()}; {flips}.{'' if gain.is_clear else ' No clear difference.'}", "bold")
        say("This is an estimate: a model judged single steps, no tool was run, and a mended run may still fail later.")
    say(f"Spent {result.spend}.")
