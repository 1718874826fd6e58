"""`promote`: copying approved skills into another book, without anything of the runs that taught them."""

from collections.abc import Collection

from ace.errors import InputError, UnknownIdError
from ace.skillbook.book import Skillbook
from ace.skillbook.importing import BookFile
from ace.skillbook.skill import CASE, Skill
from ace.skillbook.transfer import Transfer, take


def promote(
    source: Skillbook,
    target: Skillbook,
    skill_ids: Collection[str] = (),
    *,
    prune: bool = False,
    cases: bool = False,
    dry_run: bool = False,
    as_shown: Transfer | None = None,
) -> Transfer:
    """Copy these skills, or all that are approved, into `target` as one version. Those that it has are updated.

    Args:
        prune: Also remove from `target` the skills that were removed from `source`.
        cases: Also copy the solved examples, which quote users.
        as_shown: The result of a dry run. Nothing is changed if the result would now be another.

    Raises:
        UnknownIdError: One of the skills is not approved.
    """
    if (source.database, source.name) == (target.database, target.name):
        raise InputError("A book cannot be promoted into itself. Name another book or store.")
    approved = source.approved()
    entries = {s.id: s for s in (*approved.skills(True, occurrences=False), *approved.cases(True, occurrences=False))}
    for skill_id in skill_ids:
        if skill_id not in entries or not entries[skill_id].active:
            raise UnknownIdError(f"Book {source.name} has no approved skill {skill_id}. Nothing was changed.")
    offered = [skill for skill in entries.values() if cases or skill.section != CASE]
    chosen = [entries[key] for key in dict.fromkeys(skill_ids)] or [skill for skill in offered if skill.active]
    with target.committing(dry_run=dry_run) as commit:
        served = {skill.uid for skill in commit.all_skills() if skill.active} if prune else set()
        chosen += [skill for skill in offered if skill.uid in served and not (skill.active or skill.held)]
        bare = [Skill(skill.id, uid=skill.uid, active=skill.active, **skill.content()) for skill in chosen]
        done = take(commit, BookFile(bare), replacing=False)
        if as_shown and _outcome(done) != _outcome(as_shown):
            raise InputError("The skills changed after they were shown, so nothing was promoted. Look again.")
        commit.finish("promote", f"From book {source.name}.")
    return done


def _outcome(done: Transfer) -> list[object]:
    return [(change.kind, change.skill.uid, change.skill.content()) for change in done.changes]
