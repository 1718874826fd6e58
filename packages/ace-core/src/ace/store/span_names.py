"""The ids of an exported run's spans, by which a later score or an overlapping export finds the run."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from ace.store.database import Database
from ace.store.tables import span_names, traces

_COMPARED = 500

SpanName = tuple[str, str]
"""A span's id and its trace's. Either is empty in a name that several runs could have, of which one does."""


def name_spans(database: Database, connection: Connection, book: str, uid: str, names: Sequence[SpanName]) -> None:
    if names:
        rows = [{"book": book, "span": span, "trace": trace, "uid": uid} for span, trace in names]
        connection.execute(database.insert(span_names).on_conflict_do_nothing(), rows)


def run_with(database: Database, book: str, names: Sequence[SpanName]) -> str | None:
    """The uid of a stored run that has one of these spans."""
    own = {name for name in names[:_COMPARED] if all(name)}
    query = select(span_names).filter_by(book=book).where(span_names.c.span.in_([span for span, _ in own]))
    with database.read() as connection:
        rows = connection.execute(query.where(span_names.c.trace.in_({trace for _, trace in own}))).all()
    return next((row.uid for row in rows if (row.span, row.trace) in own), None)


def run_judged(database: Database, book: str, span: str, trace: str, conversation_key: str | None) -> str | None:
    """The uid of the stored run that a score is about, by the most exact of its ids."""
    named = select(span_names.c.uid).filter_by(book=book)
    queries = [named.filter_by(span=span, trace=trace) if trace else named.filter_by(span=span)] if span else []
    queries += [named.filter_by(span="", trace=trace)] if trace else []
    if not queries and conversation_key:
        turns = select(traces.c.uid).filter_by(book=book, conversation_key=conversation_key, source_system="telemetry")
        queries = [turns.order_by(traces.c.recorded_at.desc())]
    with database.read() as connection:
        return next(filter(None, (connection.scalar(query.limit(1)) for query in queries)), None)
