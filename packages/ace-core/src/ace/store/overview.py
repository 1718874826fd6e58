"""What a store holds, over all of its books."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Table, exists, func, or_, select, union

from ace.store.database import Database
from ace.store.ledger import NO_BOOK
from ace.store.tables import books, notes, skills, traces

# Recording a run, or keeping a note, makes a book as well as a commit does.
_NAMING_BOOKS = (books, traces, notes)
_STATES = ("waiting", "learned", "failed", "kept")


@dataclass
class BookSummary:
    """A book's active and held skills, and its traces by state. Only its reader can count `unapproved` changes."""

    skills: int = 0
    held: int = 0
    unapproved: int = 0
    traces: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_STATES, 0))

    @property
    def needs_attention(self) -> int:
        return self.held + self.unapproved + self.traces["waiting"] + self.traces["failed"]


def has_book(database: Database, name: str) -> bool:
    found: list[ColumnElement[bool]] = [exists().where(table.c.book == name) for table in _NAMING_BOOKS]
    with database.read() as connection:
        return bool(connection.scalar(select(or_(*found))))


def failed_traces(database: Database, book: str | None, limit: int | None) -> list[dict[str, str]]:
    """Each one's book, id, place, task and error, oldest first: in one book, or in all."""
    query = select(traces.c.book, traces.c.uid.label("id"), traces.c.display_name.label("place"))
    query = query.add_columns(traces.c.task, traces.c.error).filter_by(state="failed")
    query = query.where(*_within(traces, book)).order_by(traces.c.changed_at, traces.c.uid).limit(limit)
    with database.read() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def trace_counts(database: Database, book: str | None) -> dict[str, int]:
    query = select(traces.c.state, func.count()).where(*_within(traces, book)).group_by(traces.c.state)
    with database.read() as connection:
        return dict.fromkeys(_STATES, 0) | dict(connection.execute(query).all())


def pause_cause(database: Database, book: str | None) -> str | None:
    """Why the traces that wait were last put off."""
    query = select(traces.c.error).filter_by(state="waiting").where(traces.c.error.is_not(None), *_within(traces, book))
    with database.read() as connection:
        cause: str | None = connection.scalar(query.order_by(traces.c.changed_at.desc()).limit(1))
    return cause


def awaiting_review(database: Database) -> list[str]:
    """The books that have a version after the approved one."""
    with database.read() as connection:
        return list(connection.scalars(select(books.c.book).where(books.c.approved < books.c.version)))


def _within(table: Table, book: str | None) -> list[ColumnElement[bool]]:
    return [] if book is None else [table.c.book == book]


def summaries(database: Database) -> dict[str, BookSummary]:
    """Every book, by name."""
    found: defaultdict[str, BookSummary] = defaultdict(BookSummary)
    names = union(*(select(table.c.book).where(table.c.book != NO_BOOK) for table in _NAMING_BOOKS))
    active = select(skills.c.book, func.count()).where(skills.c.active, skills.c.section != "case")
    active = active.group_by(skills.c.book)
    held = select(skills.c.book, func.count()).where(skills.c.held.is_not(None)).group_by(skills.c.book)
    states = select(traces.c.book, traces.c.state, func.count()).group_by(traces.c.book, traces.c.state)
    with database.read() as connection:
        for name, count in connection.execute(active):
            found[name].skills = count
        for name, count in connection.execute(held):
            found[name].held = count
        for name, state, count in connection.execute(states):
            found[name].traces[state] = count
        return {name: found[name] for name in sorted(connection.scalars(names))}
