"""Joining the rows of a log into runs, in memory that does not grow with the log."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ace.errors import TraceError
from ace.traces.files.held_rows import MESSAGES, HeldRows
from ace.traces.files.json_stream import BrokenJsonError
from ace.traces.formats.ids import Ids, ids_of
from ace.traces.formats.messages import is_message
from ace.traces.formats.rows import Kind, is_about_a_run, is_typed, judged, kind_of
from ace.traces.formats.times import ends_with_its_answer, oldest_first
from ace.traces.plain import Json
from ace.traces.problems import ReadProblem
from ace.traces.telemetry.rows import pieces_in
from ace.traces.telemetry.span import Piece

Row: TypeAlias = "tuple[int, Json] | ReadProblem | list[Piece]"
"""A value with its line, or the spans and scores that one held, which are joined across files."""

_WHOLES = (Kind.RUN, Kind.CALL, Kind.UNKNOWN)
_PIECES = (*MESSAGES, Kind.STEP, Kind.CALL)
_CACHED_NAMES = 2000
_SCHEMA = """
CREATE TABLE names (name TEXT PRIMARY KEY, run BLOB) WITHOUT ROWID;
CREATE TABLE places (number INTEGER PRIMARY KEY, run INTEGER, judges INTEGER, kind INTEGER);
CREATE TABLE joined (run INTEGER PRIMARY KEY);
"""
# A row that waited for pieces which never came is a run by itself. A verdict goes where the row that it judges does.
_ORDER = """
SELECT coalesce(joined.run, lead.number), joined.run, own.number, own.kind, own.judges
FROM places own JOIN places lead ON lead.number = coalesce(own.judges, own.number)
LEFT JOIN joined ON joined.run = lead.run ORDER BY 1, 3
"""


def runs_of(rows: Iterable[Row], path: str | Path) -> Iterator[Row]:
    """Whole runs as they are, and the rows of each other run as a list, in the order in which they begin.

    Raises:
        TraceError: The rows are pieces of runs that cannot be joined.
    """
    with _holding() as held:
        try:
            for row in rows:
                if isinstance(row, tuple) and (pieces := pieces_in(row[1])) is not None:
                    yield pieces
                elif not isinstance(row, tuple) or not _hold(held, *row):
                    yield row
        except BrokenJsonError:
            yield from _Joiner(held, path).runs(is_cut_off=True)
            raise
        yield from _Joiner(held, path).runs(is_cut_off=False)


def names_several(rows: Iterable[tuple[int, Json]]) -> bool:
    """Whether the rows are those of more than one conversation or run."""
    with _holding() as held:
        for line, row in rows:
            held.add(line, None, *kind_of(row), ids_of(row))
        return held.names_several()


@contextmanager
def _holding() -> Iterator[HeldRows]:
    with temporary_space(), closing(HeldRows()) as held:
        yield held


@contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise TraceError(
            f"Its rows cannot be held in a temporary file ({error}). Free some space, or set TMPDIR to another folder."
        ) from error


def _hold(held: HeldRows, line: int, row: Json) -> bool:
    """Whether the row is kept for later. Nothing is, until a row comes that others may belong to."""
    (kind, role), ids = kind_of(row), ids_of(row)
    if kind is Kind.SPAN:
        raise TraceError(
            f"Line {line} holds spans of telemetry in a format that ACE does not know. "
            "Export them as OTLP/JSON, or each run whole, as its messages or as its task and answer."
        )
    if kind in _WHOLES and not ids and not held.kinds:
        return False
    held.add(line, row, kind, role, ids)
    return True


class _Run(NamedTuple):
    """The rows that belong together so far."""

    number: int
    whose: Ids
    """Its user, task and trial. A row with another is never in it."""
    is_open: bool = False
    """Whether it has messages or steps. Until then, each of its rows may be a run of its own."""
    is_named: bool = False
    has_reply: bool = False

    def takes(self, whose: Ids) -> bool:
        return not whose or all(self.whose.get(name, value) == value for name, value in whose.items())


class _Joiner:
    def __init__(self, held: HeldRows, path: str | Path) -> None:
        self._held = held
        self._path = path
        self._last: _Run | None = None
        self._names: dict[str, _Run] = {}  # the latest few; the rest are in the file
        self._has_stored_names = False
        self._named_roles: set[str | None] = set()
        self._are_exchanges_whole = len(held.roles) == 1 and not held.kinds[Kind.MESSAGE] and held.roles.total() > 1

    def runs(self, *, is_cut_off: bool) -> Iterator[Row]:
        held = self._held
        if held.kinds.keys() <= {Kind.RUN, Kind.UNKNOWN}:
            yield from held.rows()
            return
        held.db.executescript(_SCHEMA)
        places = self._places()
        while some := list(islice(places, 1000)):
            held.db.executemany("INSERT INTO places VALUES (?, ?, ?, ?)", some)
        unfinished = self._last.number if is_cut_off and self._last and self._last.is_open else None
        for (run, joined), members in groupby(held.db.execute(_ORDER), key=lambda member: member[:2]):
            if run != unfinished:
                yield self._run_of([member[2:] for member in members], is_joined=joined is not None)

    def _places(self) -> Iterator[tuple[int, int | None, int | None, int]]:
        for number, kind, role, ids in self._held.facts():
            if kind is Kind.EXCHANGE:
                kind = Kind.RUN if self._are_exchanges_whole else Kind.MESSAGE
            yield number, *self._place(number, kind, role, ids), int(kind)

    def _run_of(self, members: list[tuple[int, int, int | None]], *, is_joined: bool) -> Row:
        lines, rows = zip(*(self._held.row(number) for number, _, _ in members), strict=True)
        if len(rows) == 1 and not (is_joined and is_message(rows[0])):
            if members[0][1] == Kind.VERDICT and is_about_a_run(rows[0]):
                return ReadProblem(self._path, lines[0], "It judges a run that is not in this file, and was skipped.")
            return lines[0], rows[0]
        if is_joined:
            return lines[0], self._in_order(list(rows), [kind for _, kind, _ in members])
        others = list(rows)
        run = others.pop([judges for _, _, judges in members].index(None))
        return lines[0], judged(run, others)

    def _in_order(self, rows: list[Json], kinds: list[int]) -> list[Json]:
        pieces = [row for row, kind in zip(rows, kinds, strict=True) if kind in _PIECES]
        ordered = oldest_first(pieces)
        # A file that is one sound conversation as it stands keeps its digest.
        if ordered is pieces or (len(rows) == self._held.kinds.total() and ends_with_its_answer(pieces)):
            return rows
        if (everything := oldest_first(rows)) is not rows:
            return everything
        return ordered + [row for row, kind in zip(rows, kinds, strict=True) if kind not in _PIECES]

    def _place(self, number: int, kind: Kind, role: str | None, ids: Ids) -> tuple[int | None, int | None]:
        """The run that a row is in, or else the row that it judges."""
        if kind is Kind.VERDICT:
            return self._place_verdict(number, ids)
        if kind in (Kind.RUN, Kind.REPLY):
            self._last = None
            is_reply = kind is Kind.REPLY and self._held.kinds[Kind.RUN]
            return None, self._held.judged_by(number, {"request": ids["request"]}, (Kind.RUN,)) if is_reply else None
        # Whatever its fields are called, a bare note with a whole run's id is about that run.
        may_judge = kind is Kind.EVENT and self._held.kinds[Kind.RUN] and not is_typed(self._held.row(number)[1])
        if may_judge and (target := self._held.judged_by(number, ids, (Kind.RUN,))):
            return None, target
        whose = self._whose(kind, role, ids)
        keys = self._held.keys if kind in (Kind.MESSAGE, Kind.EVENT) else (*self._held.keys, "run", "request", "task")
        name = next((f"{key} {ids[key]!r}" for key in keys if key in ids), None)
        if not name and kind is Kind.MESSAGE and "user" in whose:
            name = f"user {whose['user']!r}"
        aliases = [f"{key} {ids[key]!r}" for key in ("conversation", "run", "request") if key in ids]
        run = self._named_run(name, whose, kind, role) if name else self._unnamed_run(aliases, whose, kind, role)
        if kind is Kind.STEP and not name and not (run and (run.is_open or run.is_named)):
            raise TraceError(
                f"Line {self._held.row(number)[0]} is one step of a run, and nothing says which run. Give each row a "
                "`run_id`, or put each run on one line with its steps in a list."
            )
        if kind is Kind.CALL and not run:
            self._last = None
            return None, None
        run = run or _Run(number, {})
        if (is_piece := kind in _PIECES) and not run.is_open:
            self._held.db.execute("INSERT OR IGNORE INTO joined VALUES (?)", (run.number,))
        has_reply = run.has_reply or role in ("assistant", "both")
        self._last = run = _Run(
            run.number, run.whose | whose, run.is_open or is_piece, run.is_named or bool(name), has_reply
        )
        if name:
            self._named_roles.add(role)
            aliases += [name, f"{name} {whose}"] if whose else [name]
        self._remember(aliases, run)
        return run.number, None

    def _whose(self, kind: Kind, role: str | None, ids: Ids) -> Ids:
        # A benchmark gives one id to a whole batch, in which each trial of each task is a run.
        whose: Ids = {name: ids[name] for name in ("task", "trial") if name in ids} if "task" in ids else {}
        if "user" in ids and self._held.goes_by_user(ids):
            is_known = self._last is not None and self._last.whose.get("user") == ids["user"]
            if is_known or role in ("user", "both") or not self._held.roles or self._held.is_user(ids["user"]):
                whose["user"] = ids["user"]
        return whose

    def _named_run(self, name: str, whose: Ids, kind: Kind, role: str | None) -> _Run | None:
        run = self._look_up(name)
        if run and not run.takes(whose):
            run = self._look_up(f"{name} {whose}")
        if run:
            return run if run.is_open or kind is not Kind.UNKNOWN else None
        last = self._last
        if not last or last.is_named or kind is Kind.UNKNOWN or (kind is Kind.CALL and not last.is_open):
            return None
        # The rows so far lack this id. They are its run's, unless this row begins another.
        return None if not last.takes(whose) or (last.has_reply and role in ("system", "user", "both")) else last

    def _unnamed_run(self, aliases: list[str], whose: Ids, kind: Kind, role: str | None) -> _Run | None:
        last = next(filter(None, map(self._look_up, aliases)), self._last)
        if not last or kind is Kind.UNKNOWN or not last.takes({"user": whose["user"]} if "user" in whose else {}):
            return None
        if not last.is_open:
            may_begin = last.is_named or kind_of(self._held.row(last.number)[1])[0] is Kind.EVENT
            return last if may_begin and kind is not Kind.CALL else None
        begins_another = last.is_named and role in ("system", "user") and {"user", "assistant"} <= self._named_roles
        return None if begins_another else last

    def _place_verdict(self, number: int, ids: Ids) -> tuple[int | None, int | None]:
        kinds = (*MESSAGES, Kind.STEP, *_WHOLES)
        for wanted in (kinds, (Kind.REPLY,)) if self._held.kinds[Kind.REPLY] else (kinds,):
            if ids and (target := self._held.judged_by(number, ids, wanted)):
                return None, target
        last, row = self._last, self._held.row(number)[1]
        if not last or not last.is_open or (is_about_a_run(row) and (last.is_named or "message" in ids)):
            return None, None
        if not is_typed(row):  # it ends a conversation that has no id
            self._last = None
        return last.number, None

    def _remember(self, names: list[str], run: _Run) -> None:
        for name in names:
            self._names[name] = run
        if len(self._names) > _CACHED_NAMES:
            entries = ((name, marshal.dumps(tuple(each))) for name, each in self._names.items())
            self._held.db.executemany("REPLACE INTO names VALUES (?, ?)", entries)
            self._names, self._has_stored_names = {}, True

    def _look_up(self, name: str) -> _Run | None:
        if name in self._names or not self._has_stored_names:
            return self._names.get(name)
        found = self._held.db.execute("SELECT run FROM names WHERE name = ?", (name,)).fetchone()
        return _Run(*marshal.loads(found[0])) if found else None
