"""`Lessons`: what was found in each run, of which only the outcome and the kind of mistake outlast its body."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from ace.lesson import Lesson
from ace.store.database import Database
from ace.store.tables import lessons
from ace.store.trace_record import TraceRecord
from ace.text import clip, storable

_MISTAKE_CHARS = 300


@dataclass(frozen=True)
class Finding:
    """One reflection on a run, at the revision that it read.

    `step` is what decided the run, and `mistake` is empty if the agent made none. `success` is the reflector's
    opinion if `is_judged`, and otherwise the run's own.
    """

    revision: int
    mistake: str
    lessons: tuple[Lesson, ...]
    step: str = ""
    success: bool | None = None
    is_judged: bool = False


class Lessons:
    def __init__(self, database: Database, book: str) -> None:
        self._db = database
        self._book = book

    def of(self, record: TraceRecord) -> list[Finding]:
        """What the run gave when it was last learned; nothing before that, and no lessons once it has expired."""
        query = select(lessons).filter_by(book=self._book, uid=record.uid).order_by(lessons.c.number)
        sources = (record.as_source(),)
        with self._db.read() as connection:
            rows = connection.execute(query).all()
        found = []
        for row in rows:
            taught = tuple(Lesson(when, do, sources, *evidence) for when, do, *evidence in row.lessons)
            found.append(Finding(row.revision, row.mistake, taught, row.step, row.success, row.is_judged))
        return found

    def accounts(self, records: Sequence[TraceRecord]) -> dict[str, str]:
        """The deciding step and the mistake of each of these runs that has been read, by its uid."""
        query = select(lessons.c.uid, lessons.c.step, lessons.c.mistake).filter_by(book=self._book, number=0)
        with self._db.read() as connection:
            rows = connection.execute(query.where(lessons.c.uid.in_([record.uid for record in records])))
            return {row.uid: f"{row.step} {row.mistake}".strip() for row in rows}

    def save(self, connection: Connection, record: TraceRecord, findings: Sequence[Finding]) -> None:
        """Part of the commit that marks the run learned."""
        key = {"book": self._book, "uid": record.uid}
        connection.execute(delete(lessons).filter_by(**key))
        for number, finding in enumerate(findings):
            row = {
                "number": number,
                "revision": finding.revision,
                "mistake": storable(finding.mistake),
                "lessons": [[each.when, each.do, each.quote, each.place, each.basis] for each in finding.lessons],
                "step": storable(finding.step),
                "success": finding.success,
                "is_judged": finding.is_judged,
            }
            connection.execute(insert(lessons), key | row)


def keep_only_mistakes(connection: Connection, book: str, uid: str, body: Any) -> None:
    """Part of expiring a run. Its mistake stays without names, ids or amounts, so that failures are still counted."""
    from ace.traces import parse  # a process that only reads need not load these
    from ace.traces.impersonal import impersonal

    key = {"book": book, "uid": uid}
    for number, mistake in connection.execute(select(lessons.c.number, lessons.c.mistake).filter_by(**key)).all():
        kept = mistake and impersonal(clip(mistake, _MISTAKE_CHARS), None if body is None else parse(body))
        connection.execute(update(lessons).filter_by(**key, number=number).values(mistake=kept, step="", lessons=[]))
