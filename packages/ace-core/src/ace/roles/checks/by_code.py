"""The checks that need no model, which no lesson of ACE's own reflectors skips."""

import re
from dataclasses import replace

from ace.lesson import TRUSTED, Basis, Lesson
from ace.roles.checks.proposal import Proposal
from ace.roles.grounding import Grounds
from ace.skillbook import Draft
from ace.skillbook.words import overlap, plain_words, specific_terms, terms
from ace.traces.answers import computed_figure
from ace.traces.rendering.pieces import is_instructions, pieces_of

HELD_FOR: dict[Basis, str] = {
    "user": "Only an end user's words support it.",
    "content": "Only the words of a page, a file or a tool support it.",
    "none": "Its quotation is not in the run, or is only the agent's own words.",
}
USERS_NEEDED = 3
_SAME, _NEARLY_SAME, _LIKE = 0.9, 0.8, 0.6


def check_by_code(proposal: Proposal, draft: Draft) -> None:
    grounds, skill = Grounds(proposal.runs), proposal.skill
    issue, insight = grounds.customers.masked(skill.issue), grounds.customers.masked(skill.insight or "")
    keywords = [word for word in skill.keywords if grounds.customers.masked(word.title()) == word.title()]
    proposal.skill = skill = replace(skill, issue=issue, insight=insight or None, keywords=keywords or [skill.section])
    proposal.held = HELD_FOR.get(proposal.basis) or _fault_of(proposal, grounds, draft)
    if _gives_away_a_result(proposal):
        proposal.dropped = "It gives the result of one task."
    for gone in draft.rejected_like(skill.text, _LIKE)[:1]:
        if proposal.basis not in TRUSTED or overlap(terms(gone.text), terms(skill.text)) >= _SAME:
            proposal.dropped = f"A person removed {gone.id}, which says the same."
        proposal.held = proposal.held or f"A person removed {gone.id}, which is much like it."
    if proposal.before is None or proposal.held:
        twins = draft.held_like(skill.text, _SAME if proposal.held else _NEARLY_SAME)
        proposal.before = twins[0] if twins else proposal.before


def has_enough_users(proposal: Proposal, draft: Draft) -> bool:
    """Whether a skill that is held only as users' word has so many different ones behind it, and replaces none."""
    before = proposal.before and draft.get_skill(proposal.before.id)
    if proposal.held != HELD_FOR["user"] or (before and before.held != proposal.held):
        return False
    if before and draft.book.review.replaced_by(before.id):
        return False
    uids = {source.trace_uid for source in (before.occurrences if before else ()) if source.basis == "user"}
    uids |= {
        item.source.trace_uid for item in proposal.evidence if item.source and _is_a_users(item.reflection.taught())
    }
    users = {record.user_key for uid in uids if (record := draft.book.inbox.get(uid))}
    return len(users - {None}) >= USERS_NEEDED


def _is_a_users(lessons: tuple[Lesson, ...]) -> bool:
    return any(lesson.basis == "user" for lesson in lessons)


def _fault_of(proposal: Proposal, grounds: Grounds, draft: Draft) -> str | None:
    skill, before = proposal.skill, proposal.before
    is_reworded = all(lesson.do != skill.insight for lesson in proposal.lessons)
    if is_reworded and (stranger := grounds.stranger_behind(skill.insight or skill.issue)):
        return HELD_FOR[stranger.basis]
    if not _comes_from_its_evidence(proposal):
        return "It says nothing that its evidence says."
    if before and before.active and proposal.basis != "owner" and draft.is_written_by_person(before.id):
        return f"It would change {before.id}, which a person wrote."
    return None


def _comes_from_its_evidence(proposal: Proposal) -> bool:
    """Whether its advice has a specific word or a number of its quotation, or of what others than the agent said."""
    advice = proposal.skill.insight or proposal.skill.issue
    wanted = specific_terms(advice) | set(re.findall(r"\d+", advice))
    quoted = [lesson.quote for lesson in proposal.lessons]
    spoken = f" {' '.join(plain_words(advice))} "
    is_by_code = any(lesson.rule and lesson.do == advice for lesson in proposal.lessons)
    if is_by_code or any(spoken in f" {' '.join(plain_words(quote))} " for quote in quoted):
        return True
    said = (
        piece.text
        for run in proposal.runs
        for piece in pieces_of(run.trace)
        if (piece.speaker != "agent" or piece.label.startswith("call ")) and not is_instructions(piece, run.trace)
    )
    return any(not wanted.isdisjoint(terms(text)) for texts in (quoted, said) for text in texts)


def _gives_away_a_result(proposal: Proposal) -> bool:
    """A short figure such as 100 may well be part of a method."""
    figures = {figure for run in proposal.runs if (figure := computed_figure(run.trace))}
    telling = (figure for figure in figures if len(re.sub(r"\D", "", figure).strip("0")) > 2)
    return any(re.search(rf"(?<![\d.]){re.escape(figure)}(?!\d)", proposal.skill.text) for figure in telling)
