"""`ace failures`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ace.cli.common import BookOption, JsonFlag, StoreOption, emit_json, open_book, say
from ace.cli.skills import print_skill
from ace.text import clip

if TYPE_CHECKING:
    from ace.evaluation import FailureKind

_EXAMPLES = 3


def failures(
    limit: Annotated[int, typer.Option(min=1, help="The most kinds to list.")] = 10,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the agent's recurring mistakes, commonest first, and the notes for its developer. No model is asked."""
    from ace.evaluation import recurring_failures

    found = recurring_failures(open_book(store, name), limit)
    if as_json:
        counts = {"runs": found.runs, "more_kinds": found.more_kinds, "once": found.once}
        kinds, notes = ([each.to_dict() for each in listed] for listed in (found.kinds, found.notes))
        emit_json({**counts, "kinds": kinds, "notes": notes})
        return
    for number, kind in enumerate(found.kinds, 1):
        _print_kind(number, kind)
    if found.rest:
        say(found.rest)
    if found.notes:
        say("\nNotes for the developer, on what no skill can mend:", "bold")
    for skill in found.notes:
        print_skill(skill)


def _print_kind(number: int, kind: "FailureKind") -> None:
    say(f"{number}. {kind.title}", "bold")
    say(f"   In {kind.rate}, of which {kind.failed:,} failed. {kind.trend}")
    for skill in kind.skills:
        say(f"   Skill  {skill.id}{' (held)' if skill.held else ''}  {clip(skill.text, 90)}")
    for run in kind.examples[:_EXAMPLES]:
        say(f"   Run    {run.uid}  {clip(run.mistake or run.task, 75)}")
    say()
