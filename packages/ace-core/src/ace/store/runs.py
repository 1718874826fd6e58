"""`RunLog`: a book's runs as their owner looks for them, each with its outcome and what was found in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, and_, func, select

from ace.store.database import Database
from ace.store.tables import bodies, lessons, occurrences, tags, traces
from ace.store.trace_record import TraceState

_WITH_FINDING = traces.outerjoin(
    lessons, and_(lessons.c.book == traces.c.book, lessons.c.uid == traces.c.uid, lessons.c.number == 0)
)
_SUCCESS = func.coalesce(traces.c.success, lessons.c.success)
_IS_JUDGED = and_(traces.c.success.is_(None), lessons.c.success.is_not(None))


@dataclass(frozen=True)
class LoggedRun:
    """One run. `success` is the agent's outcome, by the reflector's opinion if `is_judged`.

    `state` and `error` are about ACE's learning from it. `place` is its file and line, or its source's name for it.
    """

    uid: str
    place: str
    recorded_at: str
    task: str
    success: bool | None
    is_judged: bool
    state: TraceState
    error: str | None
    is_read: bool
    mistake: str
    step: str
    lessons: tuple[str, ...]
    given: tuple[str, ...]
    held_out: bool
    has_body: bool


@dataclass(frozen=True)
class Teaching:
    """A run that wrote or repeated a skill, with the mistake that the skill remembers of it."""

    uid: str
    skill_id: str
    mistake: str


class RunLog:
    def __init__(self, database: Database, book: str) -> None:
        self._db = database
        self._book = book

    def runs(self, uid: str | None = None) -> list[LoggedRun]:
        """All that are not forgotten, or one. Newest first."""
        found = (lessons.c.number, lessons.c.mistake, lessons.c.step, lessons.c.lessons)
        query = select(traces, *found, _SUCCESS.label("outcome"), _IS_JUDGED.label("is_judged"))
        query = query.select_from(_WITH_FINDING).where(traces.c.book == self._book, traces.c.state != "forgotten")
        query = query if uid is None else query.where(traces.c.uid == uid)
        with self._db.read() as connection:
            return list(map(_run_from, connection.execute(query.order_by(traces.c.recorded_at.desc(), traces.c.uid))))

    def teachings(self) -> list[Teaching]:
        """A run that only voted on a skill after being given it did not teach it."""
        run = and_(traces.c.book == occurrences.c.book, traces.c.uid == occurrences.c.trace_uid)
        query = select(occurrences.c.trace_uid, occurrences.c.skill_id, occurrences.c.source, traces.c.skill_ids)
        query = query.join(traces, run).where(occurrences.c.book == self._book).order_by(occurrences.c.id)
        with self._db.read() as connection:
            return [
                Teaching(uid, skill_id, source.get("error_identification") or "")
                for uid, skill_id, source, given in connection.execute(query)
                if (did := source.get("operation_type")) != "REMOVE" and not (did == "TAG" and skill_id in given)
            ]

    def votes(self) -> list[tuple[str, str, int]]:
        """Each vote's skill and run, and 1 if the skill helped the run or -1 if it harmed it."""
        query = select(tags.c.skill_id, tags.c.trace_uid, tags.c.delta).filter_by(book=self._book)
        with self._db.read() as connection:
            return list(map(tuple, connection.execute(query.where(tags.c.delta != 0).order_by(tags.c.trace_uid))))

    def holding(self, text: str) -> Iterator[str]:
        """The uids of the runs whose stored JSON has `text` somewhere."""
        query = select(bodies.c.uid).filter_by(book=self._book).where(bodies.c.body.contains(text, autoescape=True))
        with self._db.read() as connection:
            return iter(connection.scalars(query.order_by(bodies.c.uid)).all())

    def at_place(self, place: str) -> list[str]:
        with self._db.read() as connection:
            return list(connection.scalars(select(traces.c.uid).filter_by(book=self._book, display_name=place)))


def outcome_counts(database: Database, book: str | None) -> dict[str, int]:
    """How the agent's runs ended, in one book or in all. `judged` of those outcomes are the reflector's opinion."""
    query = select(_SUCCESS, _IS_JUDGED, func.count()).select_from(_WITH_FINDING).where(traces.c.state != "forgotten")
    query = query if book is None else query.where(traces.c.book == book)
    counts = {"passed": 0, "failed": 0, "unknown": 0, "judged": 0}
    with database.read() as connection:
        for success, is_judged, count in connection.execute(query.group_by(_SUCCESS, _IS_JUDGED)):
            counts["unknown" if success is None else "passed" if success else "failed"] += count
            counts["judged"] += count if is_judged else 0
    return counts


def _run_from(row: Row[*tuple[Any, ...]]) -> LoggedRun:
    return LoggedRun(
        uid=row.uid,
        place=row.display_name or "",
        recorded_at=row.recorded_at,
        task=row.task,
        success=row.outcome,
        is_judged=bool(row.is_judged),
        state=row.state,
        error=row.error,
        is_read=row.number is not None or row.state == "learned",
        mistake=row.mistake or "",
        step=row.step or "",
        lessons=tuple(f"{when} → {do}" if when else do for when, do, *_ in row.lessons or ()),
        given=tuple(row.skill_ids),
        held_out=row.held_out,
        has_body=row.has_body,
    )
