"""The hooks' use of core."""

from collections.abc import Collection
from typing import Any

from ace import Skillbook, SkillPrompt, StoreError
from ace_claude.installation import SESSION_BUDGET, Installation

_PROMPT_BUDGET = 1_000
_MOST_RELEVANT = 8


def open_book(installation: Installation) -> Skillbook:
    if not installation.store.parent.parent.exists():
        raise StoreError(f"{installation.store} is gone. If the project has moved, run `ace claude install` again.")
    return Skillbook.open(installation.store, installation.book)


def render(installation: Installation) -> dict[str, Any]:
    return open_book(installation).rendering.keep(SESSION_BUDGET)


def relevant_skills(book: Skillbook, task: str, given: Collection[str]) -> SkillPrompt:
    """Only skills that match the task: left alone, `as_prompt` would fill its budget at every prompt."""
    book = book.for_agents()
    wanted = {skill.id for skill in book.search(task, _MOST_RELEVANT, section="context")}.difference(given)
    if not wanted:
        return SkillPrompt()
    others = {skill.id for skill in book.skills(include_invalid=True, occurrences=False)} - wanted
    return book.as_prompt(None, _PROMPT_BUDGET, exclude=others)
