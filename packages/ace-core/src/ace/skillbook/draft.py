"""`Draft`: one run's changes to a book, which it sees at once and commits all or none."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from heapq import merge
from typing import Self

from ace.errors import ACEError, InputError
from ace.identity import InsightSource
from ace.skillbook.authors import Removal, is_written_by_person, removal_by_person
from ace.skillbook.book import Skillbook
from ace.skillbook.cases import Case, drop_surplus_cases, keep_case
from ace.skillbook.commit import Commit
from ace.skillbook.editing import EditableSkills
from ace.skillbook.operations import UpdateBatch, UpdateOperation, changed_skill, new_skill, tagged_skill
from ace.skillbook.skill import CASE, Skill
from ace.skillbook.snapshot import Snapshot
from ace.skillbook.views import SkillSet
from ace.skillbook.words import overlap, terms
from ace.store import Finding, TraceRecord

# Two wordings of one lesson share about this much. A false alarm only costs a repeated run.
CLOSE = 0.5
SOME_WORDS = 0.25  # enough to be worth a second look
# Time enough to load the embedding model. A download or a long backlog goes on while learning searches by words.
_VECTOR_SECONDS = 2.0
_INACTIVE_SEARCHED = 20


class ConflictError(ACEError):
    """The book moved under a draft, which was discarded. `skill_ids` are the skills that a new run should see."""

    def __init__(self, skill_ids: Sequence[str] = ()) -> None:
        super().__init__("The skillbook changed while this run was deciding. Nothing was committed; run it again.")
        self.skill_ids = tuple(skill_ids)


class Draft(EditableSkills):
    """Changes to a book that are not committed yet. Reading it shows the latest version with those changes made.

    Added skills have provisional ids until `commit`. A pinned skill can be tagged, but not edited.
    """

    def __init__(self, book: Skillbook) -> None:
        super().__init__(book.database, book.name)
        self.book = book
        self._latest = latest = book.snapshot(uses=True)
        latest.catch_up(_VECTOR_SECONDS)
        with latest.lock:
            self._stamp, self.version = latest.stamp, latest.version
        self.operations: list[UpdateOperation] = []
        self._written: dict[str, Skill] = {}
        self._provisional: list[str] = []
        self._whole: Snapshot | None = None

    def snapshot(self, *, uses: bool = False) -> Snapshot:
        """A copy of the whole book once there are writes, so only a prompt or a trial asks for it."""
        if not self._written:
            return self._latest
        if self._whole is None:
            whole = Snapshot(self.database, self.name, is_latest=False)
            for position, skill in enumerate(self._all()):
                whole.put(skill, position)
            self._whole = whole
        return self._whole

    def for_agents(self) -> SkillSet:
        return self.book.for_agents()

    def apply_update(self, update: UpdateBatch, *, source: str = "edit") -> UpdateBatch:
        start = len(self.operations)
        for operation in update.operations:
            self._edit(operation)
        return UpdateBatch(update.reasoning, self.operations[start:])

    def scratch(self) -> Self:
        """A copy to try changes on, which leaves this draft as it is."""
        other = copy.copy(self)
        other.operations, other._written = list(self.operations), dict(self._written)
        other._provisional = list(self._provisional)
        return other

    def held_like(self, text: str, least: float) -> list[Skill]:
        """The held skills that share so much of their words with `text`, the closest first."""
        return [skill for skill in self._inactive_like(text, least) if skill.held]

    def rejected_like(self, text: str, least: float) -> list[tuple[Skill, Removal]]:
        """Likewise, those that a person took out, each with how."""
        gone = [skill for skill in self._inactive_like(text, least) if not skill.held]
        with self.database.read() as connection:
            return [(skill, how) for skill in gone if (how := removal_by_person(connection, self.name, skill.id))]

    def is_written_by_person(self, skill_id: str) -> bool:
        with self.database.read() as connection:
            return is_written_by_person(connection, self.name, skill_id)

    def _inactive_like(self, text: str, least: float) -> list[Skill]:
        wanted = terms(text)
        own = [key for key, skill in self._written.items() if overlap(wanted, terms(skill.text)) >= least]
        found = dict.fromkeys([*self._latest.inactive_index.alike(text, _INACTIVE_SEARCHED, least), *own])
        return [skill for key in found if (skill := self._lookup(self._latest, key)) and not skill.active]

    def attribute(self, source: InsightSource) -> None:
        """Give the changes that name no source this one."""
        self.operations = [each if each.sources else replace(each, insight_source=source) for each in self.operations]

    def commit(
        self,
        reasoning: str = "",
        traces: Sequence[TraceRecord] = (),
        *,
        source: str = "learn",
        findings: Mapping[str, Sequence[Finding]] | None = None,
        cases: Sequence[Case] = (),
    ) -> UpdateBatch:
        """Make one version, and mark `traces` learned with their `findings`, by uid.

        Returns the final operations on skills. Those on `cases` are in the same version.

        Raises:
            ConflictError: A trace is no longer due, or a commit since this draft began clashes with it.
        """
        with self.book.committing() as commit:
            if clashes := self._clashes(commit):
                raise ConflictError(clashes)
            if not all(self.book.inbox.mark_learned(commit.connection, record) for record in traces):
                raise ConflictError
            for record in traces:
                self.book.lessons.save(commit.connection, record, (findings or {}).get(record.uid, ()))
            commit.apply(self.operations, self._provisional)
            if added := sum(commit.skill(case.id) is None for case in cases):
                drop_surplus_cases(commit, added)
            for case in cases:
                keep_case(commit, case)
            applied = commit.finish(source, reasoning, [record.uid for record in traces])
            return replace(applied, operations=[each for each in applied.operations if each.section != CASE])

    def _clashes(self, commit: Commit) -> list[str]:
        added = {operation.skill_id for operation in self.operations if operation.type == "ADD"}
        edited = {
            each.skill_id for each in self.operations if each.type in ("UPDATE", "REMOVE") and not each.only_repeats
        }
        clashes = [skill_id for skill_id in self._written if skill_id not in added and not commit.skill(skill_id)]
        new_terms = [terms(skill.text) for skill in self._written.values() if skill.id in added and _is_kept(skill)]
        for skill in commit.edited_since(self._stamp, self.version):
            lost_lesson = skill.id in self._written and not _is_kept(skill)
            close = _is_kept(skill) and any(overlap(mine, terms(skill.text)) >= CLOSE for mine in new_terms)
            if skill.id in edited or lost_lesson or close:
                clashes.append(skill.id)
        return clashes

    def _edit(self, operation: UpdateOperation) -> Skill | None:
        skill = self._lookup(self._latest, operation.skill_id or "")
        if operation.type == "ADD":
            if skill:
                raise InputError(f"The book already has a skill {skill.id}.")
            number = len(self._provisional) + 1
            while self._lookup(self._latest, f"new-{number}"):
                number += 1
            skill = new_skill(operation, operation.skill_id or f"new-{number}")
            if not operation.skill_id:
                self._provisional.append(skill.id)
        elif skill is None:
            return None
        elif operation.type == "TAG":
            skill = tagged_skill(skill, operation.metadata["delta"], [None] * max(1, len(operation.sources)))
        elif skill.pinned and not operation.only_repeats:
            raise InputError(f"Skill {skill.id} is pinned: learning can tag it, but not change or remove it.")
        else:
            skill = changed_skill(skill, operation)
        self._written[skill.id], self._whole = skill, None
        self.operations.append(replace(operation, skill_id=skill.id))
        return skill

    def _current(self, *, uses: bool = True) -> Snapshot:
        return self._latest  # no query: a role's tools call this on the model loop

    def _lookup(self, book: Snapshot, skill_id: str) -> Skill | None:
        return self._written.get(skill_id) or super()._lookup(book, skill_id)

    def _all(self) -> list[Skill]:
        return list(({skill.id: skill for skill in super()._all()} | self._written).values())

    def _rank(self, book: Snapshot, query: str, limit: int) -> Iterable[str]:
        wanted = terms(query)

        @cache
        def likeness(skill_id: str) -> float:
            skill = self._lookup(book, skill_id)
            return overlap(wanted, terms(skill.embedding_text())) if skill else 0

        own = sorted(filter(likeness, self._written), key=likeness, reverse=True)
        # Merged, so that the run's own writes cannot crowd out a better match in the book.
        return dict.fromkeys(
            merge(own, book.index.search(query, limit + len(self._written)), key=likeness, reverse=True)
        )


def _is_kept(skill: Skill) -> bool:
    return skill.section != CASE and (skill.active or bool(skill.held))
