"""What the recorded runs say about each skill, and about the book as a whole."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from sqlalchemy import Text, cast, func, select

from ace.evaluation.intervals import Estimate, group_difference
from ace.skillbook import Skillbook
from ace.store.tables import traces

MIN_OUTCOMES = 20


@dataclass(frozen=True)
class Outcomes:
    succeeded: int = 0
    failed: int = 0
    unknown: int = 0

    @property
    def known(self) -> int:
        return self.succeeded + self.failed

    def __str__(self) -> str:
        return f"{self.succeeded:,} succeeded, {self.failed:,} failed, {self.unknown:,} with no outcome"


@dataclass(frozen=True)
class Lift:
    """Runs that were drawn by lot, at the share `holdout`. `gain` is None while there is too little data."""

    holdout: float
    with_skills: Outcomes
    held_out: Outcomes
    gain: Estimate | None

    def __str__(self) -> str:
        if self.gain is None:
            counts = f"{self.with_skills.known:,} runs with skills and {self.held_out.known:,} held out"
            return f"too little data: {counts} have an outcome, and each side needs {MIN_OUTCOMES}"
        return self.gain.as_points() + ("" if self.gain.is_clear else ": too little data to tell it from no effect")


def skill_outcomes(book: Skillbook, skill_id: str | None = None) -> defaultdict[str, Outcomes]:
    """The runs that each skill, or just one, was injected into. Skills go in together, so this shows no cause."""
    query = select(traces.c.skill_ids, traces.c.success).filter_by(book=book.name)
    if skill_id is not None:
        query = query.where(cast(traces.c.skill_ids, Text).contains(json.dumps(skill_id), autoescape=True))
    counts: dict[bool | None, Counter[str]] = {True: Counter(), False: Counter(), None: Counter()}
    with book.database.read() as connection:
        for skill_ids, success in connection.execute(query):
            counts[success].update(skill_ids)
    found = {key for counter in counts.values() for key in counter if skill_id in (None, key)}
    return defaultdict(Outcomes, {key: Outcomes(*(counter[key] for counter in counts.values())) for key in found})


def lift(book: Skillbook) -> Lift | None:
    """How much more often live runs succeed with skills than held out. None if no run was ever drawn by lot.

    Only runs at the latest share count: pooling shares would credit the skills with whatever else changed between them.
    """
    latest = select(traces.c.holdout).filter_by(book=book.name).where(traces.c.holdout > 0)
    sides = (traces.c.held_out, traces.c.success)
    with book.database.read() as connection:
        if (share := connection.scalar(latest.order_by(traces.c.recorded_at.desc()).limit(1))) is None:
            return None
        query = select(*sides, func.count()).filter_by(book=book.name, holdout=share).group_by(*sides)
        rows = connection.execute(query.where(traces.c.state != "forgotten"))
        counts = {(held_out, success): count for held_out, success, count in rows}
    given, held = (Outcomes(*(counts.get((side, end), 0) for end in (True, False, None))) for side in (False, True))
    if min(given.known, held.known) < MIN_OUTCOMES:
        return Lift(share, given, held, None)
    return Lift(share, given, held, group_difference((held.succeeded, held.known), (given.succeeded, given.known)))
