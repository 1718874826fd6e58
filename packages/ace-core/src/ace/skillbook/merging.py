"""Bringing a file's skills into a book."""

import dataclasses

from sqlalchemy import delete

from ace.skillbook.commit import Commit
from ace.skillbook.folding import Folding
from ace.skillbook.formats import BookFile
from ace.skillbook.operations import UpdateOperation
from ace.skillbook.rows import read_occurrences
from ace.skillbook.skill import COUNTERS, Skill, id_number
from ace.store.tables import decisions


def take(commit: Commit, file: BookFile, *, replace: bool) -> None:
    """Add the file's skills that the book lacks, or `replace` the book's with the file's."""
    sources = read_occurrences(commit.connection, commit.book)
    current = [dataclasses.replace(s, occurrences=sources.get((s.id, s.created_at), [])) for s in commit.all_skills()]
    ids: dict[str, str] = {}
    if replace:
        operations = _replacing(current, file.skills)
        commit.connection.execute(delete(decisions).filter_by(book=commit.book))
    else:
        operations, ids = _adding(current, file.skills, commit.next_id)
        folding = Folding(commit)
        for revived in (operation.skill_id for operation in operations if operation.type == "UPDATE"):
            folding.unfold(revived or "")
    commit.apply(operations)
    commit.next_id = max(commit.next_id, file.next_id)
    for (first, second), decision in file.decisions.items():
        if replace or (first in ids and second in ids):
            commit.keep_apart(ids.get(first, first), ids.get(second, second), decision)


def _setting(kind: str, skill: Skill, skill_id: str, known: Skill | None = None) -> UpdateOperation:
    state = {name: getattr(skill, name) for name in (*skill.state(), *COUNTERS, "updated_at")}
    seen = set(known.occurrences) if known and known.created_at == skill.created_at else set()
    sources = [source for source in skill.occurrences if source not in seen]
    payload = {"type": kind, "section": skill.section, "skill_id": skill_id, "insight_source": sources}
    return UpdateOperation.from_json({**payload, "metadata": {"state": state}})


def _replacing(current: list[Skill], incoming: list[Skill]) -> list[UpdateOperation]:
    """Make the book's active skills exactly the file's, under the file's ids."""
    known = {skill.id: skill for skill in current}
    wanted = {skill.id for skill in incoming}
    return [
        *(UpdateOperation("REMOVE", skill_id=skill.id) for skill in current if skill.id not in wanted),
        *(_setting("UPDATE" if s.id in known else "ADD", s, s.id, known.get(s.id)) for s in incoming),
    ]


def _adding(current: list[Skill], incoming: list[Skill], ids_used: int) -> tuple[list[UpdateOperation], dict[str, str]]:
    """Add the skills whose text the book lacks. Returns the operations and each incoming id's id in the book.

    A skill keeps its id unless the book has ever used it; then it gets the next free one.
    """
    by_text = {(skill.section, skill.text): skill for skill in sorted(current, key=lambda skill: skill.active)}
    taken = {skill.id for skill in current}
    taken |= {skill.id for skill in incoming if 0 < id_number(skill.id) <= ids_used}
    number = max([ids_used, *(id_number(skill.id) for skill in incoming)])
    operations, final_ids = [], {}
    for skill in incoming:
        if same := by_text.get((skill.section, skill.text)):
            final_ids[skill.id] = same.id
            if skill.active and not same.active:
                operations.append(UpdateOperation("UPDATE", skill_id=same.id, metadata={"state": {"active": True}}))
            continue
        if skill.id in taken:
            number += 1
        final_ids[skill.id] = f"{skill.section}-{number:05d}" if skill.id in taken else skill.id
        operations.append(_setting("ADD", skill, final_ids[skill.id]))
    return operations, final_ids
