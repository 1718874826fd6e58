"""A book in memory, kept up to date at the cost of what changed and not of its size."""

import threading
from typing import NamedTuple

from sqlalchemy import bindparam, select

from ace.forks import reset_now_and_after_fork
from ace.skillbook.prompt import skill_line
from ace.skillbook.rows import SELECT_SKILLS, skill_from
from ace.skillbook.skill import Skill
from ace.skillbook.words import WordIndex
from ace.store import Database
from ace.store.tables import books, skills
from ace.text import count_tokens

_HEAD = select(books.c.version, books.c.stamp, books.c.erasures, books.c.next_id).filter_by(book=bindparam("name"))
_CHANGED = SELECT_SKILLS.where(skills.c.book == bindparam("name"), skills.c.stamp > bindparam("since"))


class Line(NamedTuple):
    """A skill as the agent would see it."""

    position: int
    text: str
    tokens: int


class Snapshot:
    """Hold `lock` to read anything here. Its skills have no occurrences."""

    def __init__(self, database: Database, book: str) -> None:
        self._db = database
        self._book = book
        reset_now_and_after_fork(self)

    def reset(self) -> None:
        self.lock = threading.RLock()
        self._clear()

    def _clear(self) -> None:
        self.version = self.stamp = self.next_id = self._erasures = 0
        self.skills: dict[str, Skill] = {}
        self.lines: dict[str, Line] = {}  # the active `context` skills
        self.line_tokens = 0
        self.pinned: set[str] = set()
        self.proof: dict[str, float] = {}
        self._index: WordIndex | None = None

    def refresh(self, *, uses: bool = True) -> None:
        """Pick up commits from any process. With `uses=False`, a change to `used_count` alone is left for later."""
        with self.lock:
            with self._db.read() as connection:
                head = connection.execute(_HEAD, {"name": self._book}).first()
                if head is None:
                    return
                if head.erasures != self._erasures:
                    self._clear()
                elif head.stamp == self.stamp or (head.version == self.version and not uses):
                    return
                rows = connection.execute(_CHANGED, {"name": self._book, "since": self.stamp}).all()
            for row in sorted(rows, key=lambda row: row.position):
                self.put(skill_from(row), row.position)
            self.version, self.stamp, self._erasures, self.next_id = head

    def search(self, query: str, limit: int) -> dict[str, float]:
        """Active skills' ids and scores, best first."""
        with self.lock:
            if self._index is None or self._index.is_mostly_stale:
                self._index = WordIndex()
                for skill in self.skills.values():
                    if skill.active:
                        self._index.put(skill.id, skill.embedding_text())
            return self._index.search(query, limit)

    def put(self, skill: Skill, position: int) -> None:
        earlier = self.skills.get(skill.id)
        self.skills[skill.id] = skill
        if earlier is None or earlier.state() != skill.state():
            if self._index is not None:
                self._index.put(skill.id, skill.embedding_text() if skill.active else None)
            if old := self.lines.pop(skill.id, None):
                self.line_tokens -= old.tokens
                self.pinned.discard(skill.id)
                del self.proof[skill.id]
            if skill.active and skill.section == "context":
                text = skill_line(skill)
                line = self.lines[skill.id] = Line(position, text, count_tokens(text + "\n"))
                self.line_tokens += line.tokens
                if skill.pinned:
                    self.pinned.add(skill.id)
        if skill.id in self.lines:
            self.proof[skill.id] = proof(skill)


def proof(skill: Skill) -> float:
    """The chance that a skill helps, plus a bonus that fades with use, so that a new one gets its turn."""
    helps = (skill.helpful_count + 1) / (skill.helpful_count + skill.harmful_count + 2)
    return helps + 0.3 / (1 + skill.used_count / 5)
