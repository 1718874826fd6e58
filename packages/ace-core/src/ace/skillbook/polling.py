"""What agents read from a book. On a server that is memory, which a thread keeps up to date."""

import logging
import threading
import weakref

from sqlalchemy import select

from ace.background import Chore, Workers
from ace.errors import StoreError
from ace.process import reset_now_and_after_fork
from ace.skillbook.snapshot import Snapshot, injectable
from ace.store import Database
from ace.store.ledger import NO_BOOK
from ace.store.tables import books

POLL_SECONDS = 1.0

logger = logging.getLogger("ace")

_workers = Workers("ace-poller", 4)


class ServedBook:
    """A book's own skills as agents read them: the approved version while review is on, and otherwise the `latest`."""

    def __init__(self, database: Database, name: str, latest: Snapshot | None = None) -> None:
        self.database, self.name = database, name
        self._snapshots = (latest or Snapshot(database, name), Snapshot(database, name, is_latest=False))
        self._polled = PolledBook(database, name, *self._snapshots) if database.is_server else None

    def snapshot(self, *, uses: bool = False) -> Snapshot:
        return self._polled.current() if self._polled else injectable(*self._snapshots, uses=uses)

    def close(self) -> None:
        if self._polled:
            self._polled.stop()


class PolledBook:
    """A book on a server, as agents read it. Only the first read, and the first after a local commit, waits."""

    def __init__(self, database: Database, name: str, latest: Snapshot, approved: Snapshot) -> None:
        self.database, self.name = database, name
        self._latest, self._approved = latest, approved
        self._poller = _pollers.get(database) or _pollers.setdefault(database, _Poller())
        self.stamp = 0
        reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._view: Snapshot | None = None
        self._commit: object = None

    def current(self) -> Snapshot:
        view, commit = self._view, [self.database.last_commits.get(name) for name in (self.name, NO_BOOK)]
        if view is None or (view is self._latest and view.approved is not None):  # or review has just begun
            view = self.refresh()
            self._poller.add(self)
        elif commit != self._commit:
            try:
                view = self.refresh()
            except StoreError as error:
                self._poller.report(error)
        self._commit = commit
        return view

    def refresh(self) -> Snapshot:
        view = self._view = injectable(self._latest, self._approved, uses=True)
        self.stamp = view.stamp
        return view

    def stop(self) -> None:
        self._poller.discard(self)
        self.reset()


class _Poller:
    """One query for all books of a store, for as long as any is followed."""

    def __init__(self) -> None:
        self._polling = Chore(_workers, self._poll)
        reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._books: weakref.WeakSet[PolledBook] = weakref.WeakSet()
        self._failing = False
        self._store_stamp = 0

    def add(self, book: PolledBook) -> None:
        with self._lock:
            self._books.add(book)
        self._polling.wake(POLL_SECONDS)

    def discard(self, book: PolledBook) -> None:
        with self._lock:
            self._books.discard(book)

    def report(self, error: Exception) -> None:
        if not self._failing:
            self._failing = True
            logger.warning("Agents go on with the skills that were last read. %s", error)

    def _poll(self) -> float | None:
        with self._lock:
            if not (polled := list(self._books)):
                return None
        query = select(books.c.book, books.c.stamp).where(books.c.book.in_({NO_BOOK, *(b.name for b in polled)}))
        try:
            with polled[0].database.read() as connection:
                stamps = dict(connection.execute(query).all())
            for book in polled:
                if stamps.get(book.name, 0) != book.stamp or stamps.get(NO_BOOK, 0) != self._store_stamp:
                    book.refresh()
            self._failing, self._store_stamp = False, stamps.get(NO_BOOK, 0)
        except Exception as error:  # noqa: BLE001 - this thread must outlive any outage
            self.report(error)
        return POLL_SECONDS


_pollers: weakref.WeakKeyDictionary[Database, _Poller] = weakref.WeakKeyDictionary()
