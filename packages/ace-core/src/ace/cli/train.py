"""`ace train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ace.cli.common import (
    BaseUrlOption,
    BookOption,
    ConcurrencyOption,
    JsonFlag,
    MaxCostOption,
    ModelOption,
    StoreOption,
    emit_json,
    note,
    open_book,
    say,
)
from ace.cli.dedupe import consolidate_at_end
from ace.cli.review import note_pending
from ace.cli.spending import approve, command_roles, estimate, estimate_learning, make_ready, metered, progress
from ace.cli.versions import print_changes

DataArgument = Annotated[Path, typer.Argument(help="Samples, as JSON Lines, JSON or CSV.")]
QuestionColumn = Annotated[str | None, typer.Option(help="By default: question, input, prompt, task or query.")]
AnswerColumn = Annotated[str | None, typer.Option(help="By default: ground_truth, expected, target, answer or label.")]
ContextColumn = Annotated[str | None, typer.Option(help="By default: context.")]
WorkersOption = Annotated[int, typer.Option(min=1, max=256, help="Samples answered at once.")]


def train(
    data: DataArgument,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the samples.")] = 1,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    context_column: ContextColumn = None,
    workers: WorkersOption = 1,
    concurrency: ConcurrencyOption = None,
    max_cost: MaxCostOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    name: BookOption = "default",
    as_json: JsonFlag = False,
) -> None:
    """Run the live loop: answer each sample, judge the answer, and learn from it."""
    from itertools import takewhile

    from ace.evaluation import read_samples
    from ace.protocols import SimpleEnvironment
    from ace.runners import ACE
    from ace.runners.consolidation import dedupe_by_default
    from ace.runners.trace_analyser import is_pause
    from ace.text import count_tokens

    samples = read_samples(data, question=question_column, answer=answer_column, context=context_column)
    roles = command_roles(model, base_url)
    sizes = [count_tokens(sample.question + sample.context) + 200 for sample in samples] * epochs
    answering = estimate(roles.agent, len(sizes), sum(sizes) + 2_000 * len(sizes), 200 * len(sizes))
    approve(answering + estimate_learning(roles, sizes), max_cost)
    make_ready(*vars(roles).values())
    book = open_book(store, name, create=True)
    runner = ACE.from_roles(
        **vars(roles),
        environment=SimpleEnvironment(),
        skillbook=book,
        concurrency=concurrency,
        dedupe=dedupe_by_default(),
    )
    start, stopped, scores = book.version, None, []
    with metered(book, max_cost) as meter, progress("Training", len(sizes), meter) as advance:
        for epoch in range(1, epochs + 1):
            score = {"epoch": epoch, "correct": 0, "judged": 0, "learned": 0, "failed": 0}
            for result in runner.stream(takewhile(lambda _: not stopped, samples), workers=workers):  # noqa: B023
                metrics = getattr(getattr(result.context, "evaluation", None), "metrics", {})
                score["judged"] += "correct" in metrics
                score["correct"] += metrics.get("correct") == 1
                score["learned"] += result.error is None
                if is_pause(result.error):
                    stopped = stopped or str(result.error)
                elif result.error:
                    score["failed"] += 1
                    note(f"{result.failed_at} failed: {result.error}", "red")
                advance()
            scores.append(score)
            if stopped:
                break
        if book.version > start and not stopped:
            consolidate_at_end(runner)
    note_pending(book)
    changes = book.diff(start)
    failed = sum(score["failed"] for score in scores)
    if as_json:
        totals = {"learned": sum(score["learned"] for score in scores), "failed": failed, "stopped": stopped}
        emit_json({**totals, "epochs": scores, "changes": [c.to_dict() for c in changes], "spend": asdict(meter.spent)})
    else:
        print_changes(changes)
        for score in scores:
            say(
                "Epoch {epoch}: {correct} of {judged} judged right, {learned} learned, {failed} failed.".format(**score)
            )
        say(f"Spent {meter.spent}.")
    if stopped:
        note(f"Stopped. {stopped}", "red")
    if failed or stopped:
        raise typer.Exit(1)
