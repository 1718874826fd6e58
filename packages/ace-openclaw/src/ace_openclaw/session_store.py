"""Sessions in an agent's SQLite file: OpenClaw from 2026.7.2. The same file holds its credentials."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import zstandard

from ace.sessions import columns_of, read_only
from ace.traces import ReadProblem
from ace_openclaw.messages import Entry
from ace_openclaw.session_files import OnProblem, parse_entry
from ace_openclaw.turns import Turn, turns_of

STORE_NAME = "openclaw-agent.sqlite"


def connect(path: Path) -> AbstractContextManager[sqlite3.Connection]:
    return read_only(path, ("transcript_events", "session_windows"))


def stored_sessions(path: Path) -> dict[str, str]:
    """The key of each session that has entries, by its id. Some versions have the file but keep no sessions in it."""
    if not path.is_file():
        return {}
    with connect(path) as connection:
        if not columns_of(connection, "transcript_events"):
            return {}
        query = (
            "SELECT session_id, session_key FROM session_windows w WHERE EXISTS "
            "(SELECT 1 FROM transcript_events e WHERE e.session_id = w.session_id) ORDER BY updated_at"
        )
        return dict(connection.execute(query))


def archived_count(path: Path) -> int:
    """The number of sessions that are still listed, though some or all of their entries were archived or deleted."""
    with connect(path) as connection:
        if not (columns := columns_of(connection, "transcript_events")):
            return 0
        rows = "SELECT 1 FROM transcript_events e WHERE e.session_id = w.session_id"
        emptied = "event_json IS NULL AND event_zstd IS NULL" if "event_zstd" in columns else "event_json IS NULL"
        query = f"SELECT 1 FROM session_windows w WHERE NOT EXISTS ({rows}) OR EXISTS ({rows} AND {emptied})"
        return len(connection.execute(query).fetchall())


def stored_turns(path: Path, session_id: str, session_key: str, on_problem: OnProblem) -> list[Turn]:
    """One session's turns, in one short read, so that OpenClaw's checkpoints are not held up."""
    with connect(path) as connection:
        compresses = "event_zstd" in columns_of(connection, "transcript_events")
        packed = "event_zstd, event_utf8_bytes" if compresses else "NULL, NULL"
        query = f"SELECT seq, event_json, {packed} FROM transcript_events WHERE session_id = ? ORDER BY seq"

        def entries() -> Iterator[Entry]:
            for seq, text, compressed, size in connection.execute(query, (session_id,)):
                if text is None and compressed is None:  # archived, which `archived_count` reports
                    continue
                if entry := parse_entry(text or _unpack(compressed, size)):
                    yield entry
                else:
                    on_problem(ReadProblem(path, None, f"Entry {seq} of {session_id} is damaged, and was skipped."))

        return turns_of(entries(), session_id, session_key)


def _unpack(compressed: bytes | None, size: int | None) -> str:
    try:
        return zstandard.decompress(compressed or b"", max_output_size=size or 0).decode(errors="replace")
    except zstandard.ZstdError:
        return ""
