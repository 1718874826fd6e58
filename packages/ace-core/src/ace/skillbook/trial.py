"""Marks the code that runs inside an evaluation."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ace.skillbook.book import Skillbook

# The skills being tried. While it is set, every book gives these as its prompt, and no run or use is recorded: so an
# agent that is already wired to ACE can be evaluated as it is.
on_trial: ContextVar["Skillbook | None"] = ContextVar("ace_on_trial", default=None)
