"""From what a curation wrote on its scratch copy to what its draft commits."""

import asyncio
from dataclasses import dataclass

from ace.protocols import Evidence
from ace.roles.checks.by_code import HELD_FOR, check_by_code, has_enough_users
from ace.roles.checks.by_request import Checker
from ace.roles.checks.by_trial import Rewriter
from ace.roles.checks.proposal import Proposal, sources_of
from ace.roles.grounding import may_blame
from ace.roles.skill_tools import Curation
from ace.skillbook import Draft, Skill, UpdateBatch, UpdateOperation
from ace.skillbook.words import overlap, terms

_SAME_NOTE = 0.8


@dataclass(frozen=True)
class Checks:
    """The checks, in their order: by code, by trial, by request. A model too small to judge has no `checker`."""

    rewriter: Rewriter
    checker: Checker | None

    async def settle(self, curation: Curation, draft: Draft) -> list[str]:
        """Write to `draft` what passes, and hold what does not. Returns a note on each skill that is left out."""
        proposals, removals = await asyncio.to_thread(_screened, curation, draft)
        for_agents = [each for each in proposals if each.needs_checks and each.skill.section == "context"]
        await self.rewriter.put_on_trial([each for each in for_agents if each.is_served], draft)
        if self.checker:
            await self.checker.check([each for each in for_agents if each.is_served or each.needs_only_form])
        return await asyncio.to_thread(_write, curation, proposals, removals, draft)


def _screened(curation: Curation, draft: Draft) -> tuple[list[Proposal], list[Proposal]]:
    """The skills that the curation wrote or that it repeated while they are held, and those that it removed."""
    proposals, removals = [], []
    for skill_id, evidence in curation.edits.items():
        before, after = (book.get_skill(skill_id, occurrences=False) for book in (draft, curation.book))
        assert after is not None
        if after.active and not (before and before.text == after.text):
            repeats = [] if before else _supporting(curation, skill_id)
            proposals.append(Proposal(after, [*evidence, *repeats], before))
        elif after.active:
            curation.votes.append((skill_id, 1, evidence))
        elif before:
            removals.append(Proposal(before, evidence, before))
    for skill in curation.held.values():
        if evidence := _supporting(curation, skill.id):
            proposals.append(Proposal(skill, evidence, skill, held=skill.held))
    for proposal in proposals:
        if proposal.needs_checks and not proposal.held:
            check_by_code(proposal, draft)
        if proposal.held and not proposal.dropped and has_enough_users(proposal, draft):
            # It is the words that the earlier users supported that would be served.
            proposal.needs_only_form, proposal.skill = True, proposal.before or proposal.skill
    for removal in removals:
        if removal.needs_checks and (refusal := _why_it_stays(removal, draft)):
            removal.dropped = refusal
            if not removal.lessons:  # all that its runs show is that it misled them
                curation.votes.append((removal.skill.id, -1, removal.evidence))
            for successor in _successors(removal, proposals):
                successor.held, successor.before = successor.held or refusal, successor.before or removal.before
    return proposals, removals


def _supporting(curation: Curation, skill_id: str) -> list[Evidence]:
    return [item for voted, delta, cited in curation.votes if voted == skill_id and delta == 1 for item in cited]


def _why_it_stays(removal: Proposal, draft: Draft) -> str | None:
    if removal.basis != "owner" and draft.is_written_by_person(removal.skill.id):
        return f"It would remove {removal.skill.id}, which a person wrote."
    return HELD_FOR.get(removal.basis)


def _successors(removal: Proposal, proposals: list[Proposal]) -> list[Proposal]:
    return [each for each in proposals if any(mine is its for mine in each.evidence for its in removal.evidence)]


def _write(curation: Curation, proposals: list[Proposal], removals: list[Proposal], draft: Draft) -> list[str]:
    operations = [
        operation
        for skill_id, delta, cited in curation.votes
        if (skill := draft.get_skill(skill_id, occurrences=False)) and skill.active
        for operation in _counted(skill, delta, cited)
    ]
    for note in (each for each in proposals if each.skill.section == "harness" and each.is_served):
        known = draft.search(note.skill.text, 1, section="harness")
        if known and overlap(terms(known[0].text), terms(note.skill.text)) >= _SAME_NOTE:
            note.before = known[0]
    operations += [operation for proposal in proposals for operation in proposal.operations()]
    for removal in removals:
        is_replaced = all(
            each.is_served and each.skill.section == "context" for each in _successors(removal, proposals)
        )
        if not removal.dropped and (is_replaced or not removal.needs_checks):
            skill_id, sources = removal.skill.id, sources_of(removal.evidence, removal.skill)
            reason = curation.reasons[skill_id]
            operations.append(UpdateOperation("REMOVE", skill_id=skill_id, reason=reason, insight_source=sources))
    draft.apply_update(UpdateBatch("", operations))
    notes = [f"A new skill was dropped. {each.dropped}" for each in proposals if each.dropped]
    return notes + [f"The removal of {each.skill.id} was dropped. {each.dropped}" for each in removals if each.dropped]


def _counted(skill: Skill, delta: int, cited: list[Evidence]) -> list[UpdateOperation]:
    """Only a run that was given a skill votes on it. Any other can only teach it once more."""
    given = [item for item in cited if skill.id in item.injected_skill_ids or item.source is None]
    voters = [item for item in given if delta >= 0 or _may_vote_against(item)]
    teachers = [item for item in cited if delta == 1 and item.source and skill.id not in item.injected_skill_ids]
    trusted = [item for item in teachers if all(lesson.is_trusted for lesson in item.reflection.taught())]
    vote = UpdateOperation(
        "TAG", skill_id=skill.id, metadata={"delta": delta}, insight_source=sources_of(voters, skill)
    )
    repeat = UpdateOperation("UPDATE", skill_id=skill.id, insight_source=sources_of(trusted, skill))
    return [operation for operation, runs in ((vote, voters), (repeat, trusted)) if runs]


def _may_vote_against(item: Evidence) -> bool:
    """Enough such votes retire a skill, so a stranger casts none."""
    if not item.reflection.needs_checks or item.run is None:
        return True
    lessons = item.reflection.taught()
    return all(lesson.is_trusted for lesson in lessons) if lessons else may_blame(item.run)
