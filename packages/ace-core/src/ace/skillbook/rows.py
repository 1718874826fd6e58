"""Skills and their occurrences as they are stored."""

from collections import defaultdict
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Row, select, update

from ace.identity import InsightSource
from ace.skillbook.skill import SimilarityDecision, Skill
from ace.store import Database
from ace.store.tables import books, decisions, occurrences, skills

_FIELDS = [field.name for field in fields(Skill) if field.name != "occurrences"]
SELECT_SKILLS = select(*(skills.c[name] for name in _FIELDS), skills.c.position, skills.c.edited_version)


def skill_from(row: Row[*tuple[Any, ...]]) -> Skill:
    """For a row of `SELECT_SKILLS`. Occurrences grow with use, so they are read only on demand."""
    return Skill(**dict(zip(_FIELDS, row, strict=False)))


def row_from(skill: Skill) -> dict[str, Any]:
    return {name: getattr(skill, name) for name in _FIELDS}


def lock_book(database: Database, connection: Connection, book: str) -> Row[*tuple[Any, ...]]:
    """Start a change: make the book's row if it is new, raise its stamp, and return it."""
    query = database.insert(books).values(book=book, stamp=1)
    return connection.execute(
        query.on_conflict_do_update(index_elements=["book"], set_={"stamp": books.c.stamp + 1}).returning(books)
    ).one()


def count_uses(database: Database, connection: Connection, book: str, skill_ids: list[str]) -> None:
    stamp = lock_book(database, connection, book).stamp
    query = update(skills).filter_by(book=book, active=True).where(skills.c.id.in_(skill_ids))
    connection.execute(query.values(used_count=skills.c.used_count + 1, stamp=stamp))


def read_decisions(connection: Connection, book: str, **where: str) -> dict[tuple[str, str], SimilarityDecision]:
    rows = connection.execute(select(decisions).filter_by(book=book, **where))
    return {(row.first_id, row.second_id): SimilarityDecision(**row.decision) for row in rows}


def read_occurrences(
    connection: Connection, book: str, skill_ids: list[str] | None = None
) -> dict[tuple[str, str], list[InsightSource]]:
    """Oldest first and without repeats, by skill id and creation time."""
    query = select(occurrences.c.skill_id, occurrences.c.skill_created_at, occurrences.c.source).filter_by(book=book)
    if skill_ids is not None:
        query = query.where(occurrences.c.skill_id.in_(skill_ids))
    found: defaultdict[tuple[str, str], dict[InsightSource, None]] = defaultdict(dict)
    for row in connection.execute(query.order_by(occurrences.c.id)):
        found[row.skill_id, row.skill_created_at][InsightSource(**row.source)] = None
    return {key: list(sources) for key, sources in found.items()}
