"""`Lesson`: one thing that a run taught."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ace.identity import InsightSource

ARROW = " → "

Basis: TypeAlias = Literal["owner", "instructions", "events", "user", "content", "none"]
"""Who first said a lesson's quotation: the owner in judging the run, the agent's instructions, what happened, an end
user who is not trusted, a page or file, or nobody but the agent."""
TRUSTED: tuple[Basis, ...] = ("owner", "instructions", "events")


@dataclass(frozen=True)
class Lesson:
    """One thing that a run taught.

    In the situation `when`, the right action is `do`. Either can hold any text, of any number of lines.

    `when` is empty if the reflector named no situation. `sources` are the runs that show it, `quote` is their words,
    and `place` the part of the run that has them. `basis` is None from a reflector of the user's own.
    """

    when: str
    do: str
    sources: tuple[InsightSource, ...] = ()
    quote: str = ""
    place: str = ""
    basis: Basis | None = None
    rule: str = field(default="", compare=False)
    """If code wrote `do`, the start of it that every lesson of this kind has. No model is then to reword it."""

    @property
    def is_trusted(self) -> bool:
        return self.basis is None or self.basis in TRUSTED

    def __str__(self) -> str:
        return f"{self.when}{ARROW}{self.do}" if self.when else self.do
