"""The conversations of forgotten runs, as digests, so that another copy of one is known for what it is."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, select, update

from ace.identity import key_of
from ace.store.database import Database
from ace.store.tables import bodies, body_text, forgotten

_DIGESTS_A_QUERY = 5_000


class Repeat(NamedTuple):
    """How many of a run's first messages and calls are those of the forgotten run `uid`."""

    length: int
    uid: str


def remember(database: Database, connection: Connection, book: str, uid: str, openings: Sequence[str]) -> None:
    rows = [{"book": book, "digest": each, "is_whole": each == openings[-1], "uid": uid} for each in openings]
    if rows:
        connection.execute(database.insert(forgotten).on_conflict_do_nothing(), rows)


def forget_as_previous(database: Database, connection: Connection, book: str, tasks: Mapping[str, str]) -> None:
    """Take forgotten runs out of the turns that followed them. `tasks` has each one's task line, by its uid."""
    from ace.traces.model import PREVIOUS_TURN

    digests = {key_of(task): uid for uid, task in tasks.items() if task}
    if not digests:
        return
    rows = [{"book": book, "digest": digest, "is_whole": False, "uid": uid} for digest, uid in digests.items()]
    connection.execute(database.insert(forgotten).on_conflict_do_nothing(), rows)
    later = select(bodies.c.uid).filter_by(book=book).where(bodies.c.body.contains(f'"{PREVIOUS_TURN}"'))
    for uid in connection.scalars(later).all():
        body = json.loads(connection.execute(select(bodies.c.body).filter_by(book=book, uid=uid)).scalar_one())
        if _previous_digest(body) in digests:
            del body[PREVIOUS_TURN]
            text = body_text(body)
            connection.execute(update(bodies).filter_by(book=book, uid=uid).values(body=text))


def follows_forgotten(database: Database, book: str, body: Any) -> bool:
    """Whether the run's previous turn opens as a forgotten run did."""
    if (digest := _previous_digest(body)) is None:
        return False
    with database.read() as connection:
        return bool(connection.scalar(select(exists().where(forgotten.c.book == book, forgotten.c.digest == digest))))


def _previous_digest(body: Any) -> str | None:
    from ace.traces.model import PREVIOUS_TURN, Trace, requests_in
    from ace.traces.preparing import task_line
    from ace.traces.turns import previous_turn_in

    requests = requests_in(previous_turn_in(body.get(PREVIOUS_TURN))) if isinstance(body, dict) else []
    return key_of(task_line(Trace(requests[0]))) if requests else None


def repeat_in(database: Database, book: str, body: Any) -> Repeat | None:
    """Whether a run begins with the whole of a forgotten one, or is itself the beginning of one."""
    with database.read() as connection:
        if not connection.scalar(select(exists().where(forgotten.c.book == book))):
            return None
    from ace.traces.openings import opening_digests  # a process that only reads need not load it

    digests = opening_digests(body)
    lengths = {digest: length for length, digest in enumerate(digests, 1)}
    found = []
    with database.read() as connection:
        for start in range(0, len(digests), _DIGESTS_A_QUERY):
            among = forgotten.c.digest.in_(digests[start : start + _DIGESTS_A_QUERY])
            rows = connection.execute(select(forgotten).filter_by(book=book).where(among))
            found += [Repeat(lengths[row.digest], row.uid) for row in rows if row.is_whole or row.digest == digests[-1]]
    return max(found, default=None)
