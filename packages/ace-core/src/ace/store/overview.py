"""What a store holds, over all of its books."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Table, exists, func, or_, select, union

from ace.store.database import Database
from ace.store.ledger import NO_BOOK
from ace.store.tables import books, notes, skills, traces

# Recording a run, or keeping a note, makes a book as well as a commit does.
_NAMING_BOOKS = (books, traces, notes)


@dataclass
class BookSummary:
    """A book's active skills, and its traces by state."""

    skills: int = 0
    traces: dict[str, int] = field(default_factory=lambda: dict.fromkeys(("waiting", "learned", "failed", "kept"), 0))


def has_book(database: Database, name: str) -> bool:
    found: list[ColumnElement[bool]] = [exists().where(table.c.book == name) for table in _NAMING_BOOKS]
    with database.read() as connection:
        return bool(connection.scalar(select(or_(*found))))


def failed_traces(database: Database, book: str | None, limit: int | None) -> list[dict[str, str]]:
    """Each one's book, id, task and error, oldest first: in one book, or in all."""
    query = select(traces.c.book, traces.c.uid.label("id"), traces.c.task, traces.c.error).filter_by(state="failed")
    query = query.where(*_within(traces, book)).order_by(traces.c.changed_at, traces.c.uid).limit(limit)
    with database.read() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def pause_cause(database: Database, book: str | None) -> str | None:
    """Why the traces that wait were last put off."""
    query = select(traces.c.error).filter_by(state="waiting").where(traces.c.error.is_not(None), *_within(traces, book))
    with database.read() as connection:
        cause: str | None = connection.scalar(query.order_by(traces.c.changed_at.desc()).limit(1))
    return cause


def _within(table: Table, book: str | None) -> list[ColumnElement[bool]]:
    return [] if book is None else [table.c.book == book]


def summaries(database: Database) -> dict[str, BookSummary]:
    """Every book, by name."""
    found: defaultdict[str, BookSummary] = defaultdict(BookSummary)
    names = union(*(select(table.c.book).where(table.c.book != NO_BOOK) for table in _NAMING_BOOKS))
    active = select(skills.c.book, func.count()).where(skills.c.active, skills.c.section != "case")
    active = active.group_by(skills.c.book)
    states = select(traces.c.book, traces.c.state, func.count()).group_by(traces.c.book, traces.c.state)
    with database.read() as connection:
        for name, count in connection.execute(active):
            found[name].skills = count
        for name, state, count in connection.execute(states):
            found[name].traces[state] = count
        return {name: found[name] for name in sorted(connection.scalars(names))}
