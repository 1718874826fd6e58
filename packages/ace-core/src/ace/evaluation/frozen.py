"""A book held still at one version."""

from typing import NoReturn

from ace.errors import InputError, UnknownVersionError
from ace.skillbook import DEFAULT_BUDGET, Skillbook
from ace.skillbook.prompt import FRAME_TOKENS
from ace.skillbook.snapshot import Snapshot


class _Still(Snapshot):
    def __init__(self, book: Skillbook, version: int) -> None:
        super().__init__(book.database, book.name, as_approved=True)
        self._wanted = version

    def refresh(self, *, uses: bool = True) -> None:
        with self.lock:
            if self.version != self._wanted:
                with self._db.read() as connection:
                    found = self._read(connection, 0, self._wanted)
                for skill, position in found:
                    self.put(skill, position)
                self.version = self._wanted


class FrozenBook(Skillbook):
    """Gives the skills of `version`, whatever is committed meanwhile and whether or not review is on."""

    def __init__(self, book: Skillbook, version: int) -> None:
        if not 0 <= version <= book.version:
            raise UnknownVersionError(
                f"The book has no version {version}; it is at {book.version}. `ace history` lists them."
            )
        vars(self).update(vars(book))
        self._still = still = _Still(book, version)
        still.refresh()
        if still.line_tokens > DEFAULT_BUDGET - FRAME_TOKENS:
            still.catch_up()  # or early samples would get skills by words, and later ones by meaning

    def _current(self, *, uses: bool = True) -> Snapshot:
        self._still.refresh()  # a fork empties it
        return self._still

    def _injectable(self, *, uses: bool) -> Snapshot:
        return self._current()

    def committing(self) -> NoReturn:
        raise InputError("An agent cannot change the skills that it is being evaluated with.")
