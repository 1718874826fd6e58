"""Connections and transactions: one reader and one writer for each store in a process."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, NullPool, Table, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from ace.errors import InputError, SkillbookFormatError, StoreError
from ace.store.migrations import current_format, migrate, stored_format
from ace.store.urls import Address, is_url

DEFAULT_STORE = ".ace/skillbook.db"
BUSY_SECONDS = 30.0

_open: weakref.WeakValueDictionary[tuple[Path, int], "Database"] = weakref.WeakValueDictionary()
_lanes: weakref.WeakSet["_Lane"] = weakref.WeakSet()
_paused: list["_Lane"] = []
_registry = threading.RLock()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class MissingStoreError(InputError):
    def __init__(self, location: object) -> None:
        super().__init__(f"There is no skillbook at {location}. `ace learn` or `ace import` makes one.")


def store_exists(location: str | os.PathLike[str]) -> bool:
    if not is_url(location):
        return Path(location).expanduser().exists()
    try:
        Database.open(location, create=False)
    except MissingStoreError:
        return False
    return True


class _Lane:
    """One connection, used by one thread at a time."""

    def __init__(self, engine: Engine, *, durable: bool) -> None:
        self.lock = threading.Lock()
        self._engine = engine
        self._durable = durable
        self._connection: Connection | None = None
        with _registry:
            _lanes.add(self)

    def connect(self) -> Connection:
        if self._connection is None:
            connection = self._engine.connect()
            self._close = weakref.finalize(self, connection.close)
            self._close.atexit = False
            for pragma in ("synchronous = FULL", "secure_delete = ON"):
                connection.exec_driver_sql(f"PRAGMA {pragma}")
            self._connection = connection
        return self._connection

    def disconnect(self) -> None:
        if self._durable and self._connection is not None:
            self._connection = None
            self._close()


def _before_fork() -> None:
    """A child that inherits an open SQLite connection believes it holds the parent's locks, and can lose data."""
    _registry.acquire()
    for lane in list(_lanes):
        lane.lock.acquire()
        _paused.append(lane)
        lane.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().lock.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


class Database:
    """A store's database. Transactions are short and never nested, and none is open during a model call."""

    is_server = False

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.last_commits: dict[str, object] = {}  # by book, a mark that is replaced at each commit of this process
        self.location = str(path) if path else "memory"
        engine = create_engine(
            URL.create("sqlite", database=str(path) if path else None),
            poolclass=NullPool,
            hide_parameters=True,
            connect_args={"timeout": BUSY_SECONDS, "check_same_thread": False, "isolation_level": None},
        )
        self._writer = _Lane(engine, durable=bool(path))
        self._reader = _Lane(engine, durable=True) if path else self._writer
        with self.read() as connection:
            up_to_date = stored_format(connection, self.location) == current_format()
        if not up_to_date:
            if path:
                # SQLite does not wait for its turn to change the journal mode.
                with FileLock(f"{path}.lock", mode=0o600), self._transaction(self._writer, None) as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.write() as connection:
                migrate(connection, self.location)

    @classmethod
    def open(cls, location: str | os.PathLike[str], *, create: bool = True) -> "Database":
        """All books of one store share its connections."""
        if is_url(location):
            address = Address.parse(os.fspath(location))  # first, as it names a missing extra
            from ace.store.postgres import PostgresDatabase

            return PostgresDatabase.at(address, create=create)
        path = Path(location).expanduser().resolve()
        try:
            if path.is_dir():
                raise InputError(f"{location} is a folder. Name a file, such as {path / 'skillbook.db'}.")
            if not path.exists():
                if not create:
                    raise MissingStoreError(location)
                _create_private(path)
            key = (path, path.stat().st_ino)
            database = _open.get(key) or cls(path)
        except OSError as error:
            raise StoreError(f"Cannot open {location}: {error.strerror}. Name a place you can write to.") from error
        return _open.setdefault(key, database)

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent view, which never waits for a writer."""
        return self._transaction(self._reader, "BEGIN")

    def write(self, book: str | None = None) -> AbstractContextManager[Connection]:
        """All or nothing, and serial with every other writer of `book` in any process.

        Leave `book` out only where nothing that is written depends on an earlier statement.
        """
        return self._transaction(self._writer, "BEGIN IMMEDIATE")

    def insert(self, table: Table) -> sqlite.Insert:
        """An INSERT that takes ON CONFLICT. Pass `index_elements` by name: its position differs between dialects."""
        return sqlite.insert(table)

    def enqueue(self, connection: Connection, book: str, traces: Iterable[tuple[str, int]], delay: float = 0) -> None:
        """Tell workers of these uids and revisions, as part of a transaction. Only a server has workers."""

    def drop_settled_jobs(self, connection: Connection, book: str) -> None:
        """Take back the jobs of traces that were learned without a worker."""

    def scrub(self) -> None:
        """Take erased text out of the write-ahead log too."""
        with self._transaction(self._writer, None) as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Let go of the file. The next transaction opens it again."""
        for lane in (self._reader, self._writer):
            with lane.lock:
                lane.disconnect()

    @contextmanager
    def _transaction(self, lane: _Lane, begin: str | None) -> Iterator[Connection]:
        try:
            with lane.lock:
                connection = lane.connect()
                try:
                    if begin:
                        connection.exec_driver_sql(begin)
                    yield connection
                    connection.commit()
                finally:
                    connection.rollback()
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "") == "SQLITE_NOTADB":
                raise SkillbookFormatError(
                    f"{self.location} is not a skillbook store. It is unchanged. "
                    "If it is an exported skillbook, bring it in with `ace import`."
                ) from error
            raise StoreError(
                f"Cannot use the store at {self.location}: {error.orig}. Its last commit stands. "
                "Check its disk, its permissions and any program that holds it open."
            ) from error


def _create_private(path: Path) -> None:
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.parent.name == Path(DEFAULT_STORE).parent.name:
        with suppress(FileExistsError), (path.parent / ".gitignore").open("x") as file:
            file.write("*\n")
    # Exclusive, since closing any descriptor of a file drops the process's SQLite locks on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
