"""`Skillbook`: the durable book, with its changes, versions and files."""

import json
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection

from ace.errors import InputError, StoreError, UnknownIdError
from ace.project import DEFAULT_STORE, project_root
from ace.skillbook import erasing, history, importing
from ace.skillbook.authors import AUTOMATIC
from ace.skillbook.commit import Commit, count_uses, read_decisions
from ace.skillbook.editing import EditableSkills
from ace.skillbook.export import write_export
from ace.skillbook.history import SkillChange, Version
from ace.skillbook.merges import Merges
from ace.skillbook.operations import Sources, UpdateBatch
from ace.skillbook.prompt import DEFAULT_BUDGET, SkillPrompt
from ace.skillbook.prompt_cache import PromptCache
from ace.skillbook.review import Review
from ace.skillbook.skill import SimilarityDecision
from ace.skillbook.views import ApprovedSkills, LatestSkills, SkillSet, on_trial
from ace.store import Database, DrainLock, Inbox, Ledger, Lessons, Notes, SqliteDatabase, open_database

StrPath = str | os.PathLike[str]


class Skillbook(LatestSkills, EditableSkills):
    """Skills with their history, their inbox of traces and their ledger. Safe across threads and processes.

    `Skillbook()` lives in memory and `Skillbook.open(path)` is durable. Each change is one version.
    """

    def __init__(self, database: Database | None = None, name: str = "default") -> None:
        if not 0 < len(name) <= 512 or not name.isprintable():
            raise InputError("A book's name is 1 to 512 printable characters.")
        super().__init__(database or SqliteDatabase(), name)
        self.inbox = Inbox(self.database, name)
        self.lessons = Lessons(self.database, name)
        self.ledger = Ledger(self.database, name)
        self.notes = Notes(self.database, name)
        self._approved = ApprovedSkills(self.database, name, self._snapshot)
        self.rendering = PromptCache(self._approved)

    @classmethod
    def open(cls, path_or_url: StrPath | None = None, name: str = "default", *, create: bool = True) -> Self:
        """Open the book `name` in a store, which can hold many: a file, a `postgresql://` URL, or the project's."""
        location = project_root() / DEFAULT_STORE if path_or_url is None else path_or_url
        return cls(open_database(location, create=create), name)

    def close(self) -> None:
        """Let go of the store's file. Every change is already saved."""
        self.rendering.wait()
        self._approved.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def drain_lock(self) -> DrainLock:
        return DrainLock(self.database, self.name)

    @property
    def review(self) -> Review:
        return Review(self)

    # Reading

    def for_agents(self) -> SkillSet:
        """The skills that agents may read: the approved version while review is on. `as_prompt` always gives those."""
        return self._approved

    @property
    def version(self) -> int:
        self._snapshot.refresh(uses=False)
        return self._snapshot.version

    def as_prompt(
        self, task: str | None = None, budget: int = DEFAULT_BUDGET, *, exclude: Collection[str] = ()
    ) -> SkillPrompt:
        return self._approved.as_prompt(task, budget, exclude=exclude)

    # Changing

    def remove_skill(
        self, skill_id: str, soft: bool = True, *, insight_source: Sources = None, reason: str | None = None
    ) -> None:
        """Deactivate a skill, which a rollback undoes. `soft=False` erases it, like `forget_skill`."""
        if soft:
            super().remove_skill(skill_id, insight_source=insight_source, reason=reason)
        elif self.get_skill(skill_id, occurrences=False):
            self.forget_skill(skill_id)

    def apply_update(self, update: UpdateBatch, *, source: str = "edit") -> UpdateBatch:
        """Apply all of the operations as one version, or none. Returns those that changed something."""
        with self.committing() as commit:
            commit.apply(update.operations)
            return commit.finish(source, update.reasoning)

    def mark_used(self, skill_ids: Iterable[str]) -> None:
        """Count one injection of each skill. This makes no version, and a store that fails costs only the count."""
        if not (ids := list(skill_ids)) or on_trial.get():
            return
        try:
            with self.database.write(self.name) as connection:
                count_uses(self.database, connection, self.name, ids)
        except StoreError as error:  # the agent has answered, and must not lose that answer
            logging.getLogger("ace").warning("A use of skills was not counted. %s", error)

    @contextmanager
    def committing(self) -> Iterator[Commit]:
        """The one way in for every version."""
        with self.changing() as connection:
            yield Commit(self.database, connection, self.name)

    @contextmanager
    def changing(self) -> Iterator[Connection]:
        """A transaction that changes what agents are given."""
        with self.rendering.changing(), self.database.write(self.name) as connection:
            yield connection
        self.database.last_commits[self.name] = object()

    # Versions

    def history(self, limit: int | None = None) -> list[Version]:
        """Newest first."""
        with self.database.read() as connection:
            return history.read_versions(connection, self.name, limit)

    def diff(self, old: int, new: int | None = None) -> list[SkillChange]:
        """How the active skills differ between two versions; `new` is the latest by default."""
        with self.database.read() as connection:
            return history.difference(connection, self.name, old, new)

    def rollback(
        self, version: int, *, reason: str = "", only: Collection[str] | None = None, by_person: bool = True
    ) -> int:
        """Restore the skills, or `only` some, as they were at `version`, and return the new version.

        Counters and history are kept, so a rollback can itself be rolled back. No trace is learned again,
        and a skill that is taken out `by_person` is held if it is taught once more.

        Raises:
            UnknownVersionError: The book never had that version. Nothing is changed.
        """
        with self.committing() as commit:
            Merges(commit).restore(version, only, {} if by_person else {AUTOMATIC: True})
            scope = "" if only is None else f" for {', '.join(sorted(only))}"
            applied = commit.finish("rollback", f"Back to version {version}{scope}. {reason}".strip())
            return commit.version if applied.operations else commit.version - 1

    def forget_skill(self, skill_id: str) -> None:
        """Erase a skill, from history too, with the text of the runs that taught it. There is no undo."""
        with self.committing() as commit:
            if commit.skill(skill_id) is None:
                raise UnknownIdError(f"The book has no skill {skill_id}.")
            erasing.erase_skill(commit.connection, self.inbox, self.name, skill_id)
        self.database.scrub()

    def forget_trace(self, trace_id: str) -> list[str]:
        """Erase every run with this id, and what is quoted from it, with no undo.

        Returns the skills that they touched, which stay. Their cases go.
        """
        with self.database.read() as connection:  # a skill from a file can name a trace that the inbox never saw
            quoted = erasing.is_quoted(connection, self.name, trace_id)
        uids = [trace_id] if quoted else self.inbox.uids_of(trace_id)
        with self.committing() as commit:
            taught = erasing.erase_traces(commit.connection, self.inbox, self.name, uids)
        self.database.scrub()
        return taught

    # Pairs that are similar but both stay

    def similarity_decisions(self) -> dict[tuple[str, str], SimilarityDecision]:
        with self.database.read() as connection:
            return read_decisions(connection, self.name)

    def has_keep_decision(self, skill_id_a: str, skill_id_b: str) -> bool:
        return self.get_similarity_decision(skill_id_a, skill_id_b) is not None

    def get_similarity_decision(self, skill_id_a: str, skill_id_b: str) -> SimilarityDecision | None:
        first, second = sorted((skill_id_a, skill_id_b))
        with self.database.read() as connection:
            return read_decisions(connection, self.name, first_id=first, second_id=second).get((first, second))

    def set_similarity_decision(self, skill_id_a: str, skill_id_b: str, decision: SimilarityDecision) -> None:
        with self.committing() as commit:
            commit.keep_apart(skill_id_a, skill_id_b, decision)

    # Files

    def to_dict(self) -> dict[str, Any]:
        entries = [*self.skills(True), *self.cases(True)]
        return importing.BookFile(entries, self._current().next_id, self.similarity_decisions()).to_dict()

    def dumps(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"

    def save_to_file(self, path: StrPath) -> None:
        """Write the skills as one JSON file, atomically. History and traces stay in the store."""
        write_export(path, self.dumps())

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        return cls()._take(importing.read_dict(payload, "the data"), "data", replacing=True)

    @classmethod
    def loads(cls, data: str) -> Self:
        return cls()._take(importing.read_text(data, "the text"), "text", replacing=True)

    @classmethod
    def load_from_file(cls, path: StrPath) -> Self:
        """A book in memory, from skillbook JSON of any layout or from a playbook."""
        return cls().import_file(path, replace=True)

    def import_file(self, path: StrPath, *, replace: bool = False) -> Self:
        """As one version, add the file's skills that this book lacks, or `replace` its skills with the file's."""
        return self._take(importing.read_file(Path(path).expanduser()), Path(path).name, replacing=replace)

    def _take(self, file: importing.BookFile, name: str, *, replacing: bool) -> Self:
        with self.committing() as commit:
            importing.take(commit, file, replacing=replacing)
            commit.finish("load" if replacing else "import", f"From {name}.")
        return self
