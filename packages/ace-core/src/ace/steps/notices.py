"""What the owner is told once for each store, so that ACE never seems to learn nothing."""

import logging
import weakref

from ace.store import Database

HELD = (
    "A lesson is held, and agents are not given it until you approve it: see `ace review`, or `book.review.held()`. "
    'If the agent\'s users may set its rules, pass users="trusted".'
)
UNUSED_TRUTHS = (
    "These runs have right answers, which help an agent most as solved examples. That shows one user's request to "
    "another, so it is off. Pass --cases or cases=True to allow it, or cases=False to hear no more of it."
)

_said: weakref.WeakKeyDictionary[Database, set[str]] = weakref.WeakKeyDictionary()


def say_once(store: Database, notice: str) -> None:
    if notice not in _said.get(store, ()):
        leave_unsaid(store, notice)
        logging.getLogger("ace").warning(notice)


def leave_unsaid(store: Database, notice: str) -> None:
    """For a caller that says it in its own way."""
    _said.setdefault(store, set()).add(notice)
