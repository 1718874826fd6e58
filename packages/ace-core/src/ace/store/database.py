"""A store's database: one reader and one writer for each store in a process, and what their failures mean."""

import json
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Table
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from ace.errors import InputError, SkillbookFormatError, StoreError
from ace.store.lanes import Lane, result_code
from ace.store.migrations import current_format, migrate, stored_format
from ace.store.urls import Address, is_url

DEFAULT_STORE = ".ace/skillbook.db"
BUSY_SECONDS = 30.0

_DAMAGED = "The file is damaged. Restore a backup, or move it away and `ace import` an export of it."
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Its last commit stands. Close the program that keeps it locked, and try again.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "Its last commit stands. Free some space on its disk, and try again.",
    sqlite3.SQLITE_IOERR: "Its last commit stands. Check that its disk works and has space.",
}
_OTHER_ADVICE = "Its last commit stands. Check that you can write to the file and its folder."

_open: weakref.WeakValueDictionary[tuple[Path, int], "Database"] = weakref.WeakValueDictionary()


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


class Database:
    """A store's database. Transactions are short and never nested, and none is open during a model call."""

    is_server = False

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.last_commits: dict[str, object] = {}  # by book, a mark that is replaced at each commit of this process
        self.location = str(path) if path else "memory"
        self._writer = Lane(path, "BEGIN IMMEDIATE", BUSY_SECONDS)
        self._reader = Lane(path, "BEGIN", BUSY_SECONDS) if path else self._writer
        with self.read() as connection:
            up_to_date = stored_format(connection, self.location) == current_format()
        if not up_to_date:
            if path:
                # SQLite does not wait for its turn to change the journal mode.
                with FileLock(f"{path}.lock", mode=0o600):
                    self._pragma("journal_mode = WAL")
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
                if path.suffix.lower() == ".json":
                    raise InputError(f"A store is a database, not JSON. Name a .db file, and `ace export {location}`.")
                _create_private(path)
            key = (path, path.stat().st_ino)
            database = _open.get(key) or cls(path)
        except OSError as error:
            raise StoreError(f"Cannot open {location}: {error.strerror}. Name a place you can write to.") from error
        return _open.setdefault(key, database)

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent view, which never waits for a writer."""
        return self._transaction(self._reader)

    def write(self, book: str | None = None) -> AbstractContextManager[Connection]:
        """All or nothing, and serial with every other writer of `book` in any process.

        Leave `book` out only where nothing that is written depends on an earlier statement.
        """
        return self._transaction(self._writer)

    def insert(self, table: Table) -> sqlite.Insert:
        """An INSERT that takes ON CONFLICT. Pass `index_elements` by name: its position differs between dialects."""
        return sqlite.insert(table)

    def enqueue(self, connection: Connection, book: str, traces: Iterable[tuple[str, int]], delay: float = 0) -> None:
        """Tell workers of these uids and revisions, as part of a transaction. Only a server has workers."""

    def drop_settled_jobs(self, connection: Connection, book: str) -> None:
        """Take back the jobs of traces that were learned without a worker."""

    def scrub(self) -> None:
        """Take erased text out of the write-ahead log too."""
        if self.path:
            self._pragma("wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Let go of the file. The next transaction opens it again."""
        self._reader.close()
        self._writer.close()

    def _pragma(self, text: str) -> None:
        """One that cannot run inside a transaction."""
        with closing(Lane(self.path, None, BUSY_SECONDS)) as lane, self._transaction(lane) as connection:
            connection.exec_driver_sql(f"PRAGMA {text}")

    @contextmanager
    def _transaction(self, lane: Lane) -> Iterator[Connection]:
        try:
            with lane.transaction() as connection:
                yield connection
        except DBAPIError as error:
            code = result_code(error)
            if code == sqlite3.SQLITE_NOTADB:
                raise SkillbookFormatError(
                    f"{self.location} is not a skillbook store, or is damaged. It is unchanged. "
                    "If it is an exported skillbook, bring it in with `ace import`."
                ) from error
            if str(error.orig).startswith("Could not decode"):  # the driver's own error, which quotes the text
                raise self._failure("it holds text that is not UTF-8", _DAMAGED) from None
            raise self._failure(error.orig, _ADVICE.get(code, _OTHER_ADVICE)) from error
        except json.JSONDecodeError as error:
            raise self._failure("it holds broken JSON", _DAMAGED) from error

    def _failure(self, cause: object, advice: str) -> StoreError:
        return StoreError(f"Cannot use the store at {self.location}: {cause}. {advice}")


def _create_private(path: Path) -> None:
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.parent.name == Path(DEFAULT_STORE).parent.name:
        with suppress(FileExistsError), (path.parent / ".gitignore").open("x") as file:
            file.write("*\n")
    # Exclusive, since closing any descriptor of a file drops the process's SQLite locks on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
