"""`ace eval`."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ace.cli.common import (
    BaseUrlOption,
    BookOption,
    JsonFlag,
    MaxCostOption,
    ModelOption,
    StoreOption,
    emit_json,
    load_project_env,
    note,
    open_book,
    plural,
    print_table,
    say,
)
from ace.cli.spending import approve, command_roles, estimate, make_ready, progress
from ace.errors import InputError
from ace.text import clip, count_tokens

if TYPE_CHECKING:
    from ace.evaluation import Comparison, Side
    from ace.protocols import Sample, TaskEnvironment
    from ace.store import Spend

DataArgument = Annotated[Path, typer.Argument(help="Samples, as JSON Lines, JSON or CSV.")]
QuestionColumn = Annotated[str | None, typer.Option(help="By default: question, input, prompt, task or query.")]
AnswerColumn = Annotated[str | None, typer.Option(help="By default: ground_truth, expected, target, answer or label.")]
ContextColumn = Annotated[str | None, typer.Option(help="By default: context.")]
WorkersOption = Annotated[int, typer.Option(min=1, max=256, help="Samples answered at once.")]
ScorerOption = Annotated[
    str | None, typer.Option(help="contains (the default), exact, numeric, judge, or your own as module:function.")
]
ToleranceOption = Annotated[float, typer.Option(min=0, help="For numeric: the share by which an answer may be off.")]
JudgeOption = Annotated[str | None, typer.Option(help="For judge or --runs: the judge's model, if not the agent's.")]

_LISTED = 10


def eval_(
    data: Annotated[Path | None, typer.Argument(help="Samples, as JSON Lines, JSON or CSV.")] = None,
    runs: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="In place of samples: logs that the book has not learned from. Repeatable."),
    ] = None,
    outcome: Annotated[str | None, typer.Option(help="With --runs: what holds of a run that succeeded.")] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Your function of (sample, skills), or a runner.")
    ] = None,
    scorer: ScorerOption = None,
    tolerance: ToleranceOption = 0.0,
    judge_model: JudgeOption = None,
    baseline: Annotated[int, typer.Option(min=0, help="The version to compare with; 0 has no skills.")] = 0,
    version: Annotated[int | None, typer.Option(min=0, help="The version to score: the latest by default.")] = None,
    min_gain: Annotated[
        float | None, typer.Option(min=-1, max=1, help="Exit with 1 below this gain; 0.05 is five points.")
    ] = None,
    resume: Annotated[
        bool | None,
        typer.Option("--resume/--restart", help="Go on from an unfinished run: the default, except for your own code."),
    ] = None,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    context_column: ContextColumn = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Samples answered at once: 1 by default, or 8 with --runs.")
    ] = None,
    max_cost: MaxCostOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score the same samples with and without the skills, or with two versions. The book is not changed.

    With --runs, estimate that from logs: the agent's model is asked again at each run's deciding step.
    """
    if runs:
        from ace.cli import evaluate_runs

        if data or agent or scorer or tolerance or question_column or answer_column or context_column:
            raise InputError("--runs takes no samples, --agent or --scorer. Name the agent's model with --model.")
        load_project_env()
        models, versions = (model, judge_model, base_url), {"baseline": baseline, "version": version}
        result, unseen = evaluate_runs.replay_runs(
            runs, open_book(store, name), outcome, models, max_cost, workers, resume=resume, **versions
        )
        shown = evaluate_runs.as_json(result, unseen) | {"passed": result.passes(min_gain)}
        emit_json(shown) if as_json else evaluate_runs.show(result, unseen)
        _end(result, min_gain)
        return
    if data is None or outcome is not None:
        raise InputError("Name a file of samples, or logs with --runs, which --outcome goes with.")
    from ace.evaluation import evaluate, read_samples
    from ace.providers.meter import metering
    from ace.runners import ACERunner

    samples = read_samples(data, question=question_column, answer=answer_column, context=context_column)
    load_project_env()
    with _ace_switched_off(), redirect_stdout(sys.stderr):  # an agent's prints are no part of the result
        answerer: Any = load_object(agent) if agent else command_roles(model, base_url).agent
        environment = chosen_scorer(scorer, tolerance, judge_model, model, base_url)
        has_own_book = isinstance(answerer, ACERunner) and answerer.skillbook.version > 0
        book = answerer.skillbook if has_own_book and (store, name) == (None, None) else open_book(store, name)
        skill_tokens = count_tokens(book.as_prompt()) if baseline else count_tokens(book.as_prompt()) // 2
        expected = estimate_answers(samples * 2, skill_tokens, answerer, environment)
        approve(expected, max_cost)
        watched = None if agent else expected  # nobody can estimate the spend of the user's own agent
        make_ready(*roles_among(answerer, environment))
        if agent and resume is None:
            note("If this is interrupted, run it again with --resume to keep the answers so far.")
        with (
            metering(book.ledger, max_cost) as meter,
            progress("Evaluating", 2 * len(samples), meter, watched) as advance,
        ):
            result = evaluate(
                samples,
                answerer,
                skillbook=book,
                scorer=environment,
                baseline=baseline,
                version=version,
                workers=workers or 1,
                resume=resume,
                name=data.name,
                on_progress=advance,
            )
    emit_json({**result.to_dict(), "passed": result.passes(min_gain)}) if as_json else _show(result)
    if result.candidate.scores and not result.candidate.spend.requests:
        note("The agent reports no usage, so its own spend was neither counted nor limited.", "yellow")
    _end(result, min_gain)


def _end(result: "Comparison", min_gain: float | None) -> None:
    if result.stopped:
        note(f"Stopped. {result.stopped}", "red")
    if not result.passes():
        note("Not every sample was scored. The answers so far are kept: run again with --resume for the rest.", "red")
    elif not result.passes(min_gain):
        note(f"The gain is below --min-gain {min_gain}.", "red")
    if not result.passes(min_gain):
        raise typer.Exit(1)


def load_object(reference: str) -> Any:
    """`module:name` or `path/to/file.py:name`, from the current folder."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise InputError(f"Name your code as module:name, such as my_agent:answer, not {reference!r}.")
    folder, module = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    sys.path.insert(0, str(folder.resolve()))
    try:
        return attrgetter(name)(importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {reference}, so nothing was run. {type(error).__name__}: {error}") from error


def chosen_scorer(
    name: str | None, tolerance: float, judge_model: str | None, model: str | None, base_url: str | None
) -> "TaskEnvironment | None":
    from ace.evaluation.scoring import NumericMatch, environment_for

    if tolerance and name != "numeric":
        raise InputError("--tolerance goes with --scorer numeric.")
    if judge_model and name != "judge":
        raise InputError("--judge-model goes with --scorer judge.")
    if name == "judge":
        from ace.evaluation import ModelJudge

        return ModelJudge(command_roles(judge_model or model, base_url).agent.client)
    if name == "numeric":
        return NumericMatch(tolerance)
    return environment_for(load_object(name) if ":" in name else name) if name else None


def roles_among(*parts: object) -> list[Any]:
    """Those that call a model through ACE."""
    return [part for part in parts if hasattr(getattr(part, "client", None), "is_local")]


def estimate_answers(samples: "list[Sample]", skill_tokens: int, *parts: object) -> "Spend":
    from ace.store import Spend

    tokens = sum(count_tokens(sample.question + sample.context) + 200 + skill_tokens for sample in samples)
    return sum((estimate(role, len(samples), tokens, 200 * len(samples)) for role in roles_among(*parts)), Spend())


def side_name(side: "Side") -> str:
    return f"version {side.version}" if side.version else "inherited skills" if side.inherits else "no skills"


@contextmanager
def _ace_switched_off() -> Iterator[None]:
    """For threads and processes that the agent starts, which cannot tell that they are part of an evaluation."""
    before = os.environ.get("ACE_DISABLED")
    os.environ["ACE_DISABLED"] = "1"
    try:
        yield
    finally:
        os.environ.pop("ACE_DISABLED", None) if before is None else os.environ.update(ACE_DISABLED=before)


def _show(result: "Comparison") -> None:
    shown = result.to_dict()
    for title, style in (("fixed", "green"), ("broken", "red")):
        for flip in shown[title][:_LISTED]:
            before, after = (clip(flip[side]["answer"], 60) for side in ("baseline", "candidate"))
            say(f"{title.capitalize()} #{flip['sample']}: {clip(flip['question'], 90)}", style)
            say(f"  {before}  ->  {after}")
    for error in shown["errors"][:_LISTED]:
        say(f"Error #{error['sample']} ({error['side']}): {clip(error['error'], 200)}", "yellow")
    if any(len(shown[kind]) > _LISTED for kind in ("fixed", "broken", "errors")):
        say("--json lists them all.")
    rows: list[list[object]] = []
    for side in (result.baseline, result.candidate):
        counts = [side.to_dict()[key] for key in ("correct", "wrong", "errors")]
        spend = side.spend if side.spend.requests else "not reported"
        rows.append([side_name(side), side.score.as_share() if side.score else "none", *counts, spend])
    print_table(["", "Score (95% interval)", "Right", "Wrong", "Errors", "Spend"], rows)
    if gain := result.gain:
        flips = f"{len(result.fixed)} fixed and {len(result.broken)} broken of {plural(len(result.pairs), 'sample')}"
        say(f"{gain.verdict}: {gain.as_points()}; {flips}.", "bold")
    earlier = f" {plural(result.resumed, 'answer')} came from the unfinished run." if result.resumed else ""
    say(f"Spent {result.spend}.{earlier}")
