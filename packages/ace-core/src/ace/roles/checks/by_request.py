"""The check by one request for a whole commit, against the agent's instructions and a few stored runs."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from ace.errors import LearningError
from ace.prompts import prompt
from ace.providers.asking import at_most
from ace.providers.reflection_request import Forgiving, framed
from ace.related import Run
from ace.roles.checks.proposal import Proposal
from ace.roles.grounding import Grounds
from ace.roles.reflection import INSTRUCTIONS_SHARE, instructions_of
from ace.roles.role import Role
from ace.skillbook.prompt import indented
from ace.text import clip, printable
from ace.traces import render

_RUNS_SHOWN = 3
_RUN_TOKENS = 700


class Verdict(Forgiving):
    number: int
    reason: str = at_most(300, default="")
    verdict: Literal["keep", "narrow", "contradicts", "hold"]
    when: str = at_most(250, default="")
    owner_said_so: bool = False
    only_form: bool = False


class Verdicts(BaseModel):
    verdicts: list[Verdict]


class Checker(Role):
    name = "checker"

    async def check(self, proposals: Sequence[Proposal]) -> None:
        """Keep, narrow or hold each of them. One that gets no verdict is held."""
        if not proposals:
            return
        budget = self.client.traits.trace_tokens // INSTRUCTIONS_SHARE
        opening = await asyncio.to_thread(instructions_of, [run.trace for p in proposals for run in p.runs], budget)
        others = await asyncio.to_thread(_stored_runs, proposals)
        if not (opening or others or any(proposal.needs_only_form for proposal in proposals)):
            return
        skills = "\n\n".join(_described(number, proposal) for number, proposal in enumerate(proposals, 1))
        shown = await asyncio.to_thread(
            lambda: [framed(render(r.trace, _RUN_TOKENS, instructions=False)) for r in others]
        )
        verdicts: dict[int, Verdict] = {}
        # A stored run can be what the provider refuses.
        for message in dict.fromkeys([opening + "\n\n".join([*shown, skills]), opening + skills]):
            try:
                answer, _ = await self.ask_if_accepted(Verdicts, prompt("checker"), message)
            except LearningError:
                continue
            verdicts = {verdict.number: verdict for verdict in answer.verdicts}
            break
        for number, proposal in enumerate(proposals, 1):
            await asyncio.to_thread(_apply, verdicts.get(number), proposal, others)


def _stored_runs(proposals: Sequence[Proposal]) -> list[Run]:
    evidence = [item for proposal in proposals for item in proposal.evidence]
    if (stored := next((item.stored for item in evidence if item.stored), None)) is None:
        return []
    own = {item.source.trace_uid for item in evidence if item.source}
    return stored.in_situations([proposal.skill.issue for proposal in proposals], own, _RUNS_SHOWN)


def _described(number: int, proposal: Proposal) -> str:
    quotes = dict.fromkeys(f"Rests on ({lesson.place}): {lesson.quote}" for lesson in proposal.lessons)
    mistakes = dict.fromkeys(item.reflection.error_identification for item in proposal.evidence)
    lines = [f"When: {proposal.skill.issue}", f"Do: {proposal.skill.insight}", *list(quotes)[:3]]
    if proposal.before and proposal.before.active:
        lines.append(f"Already served as: {proposal.before.text}")
    lines += [f"Learned from this mistake: {clip(mistake, 300)}" for mistake in mistakes if mistake][:1]
    return "\n".join([f'<ace-skill number="{number}">', *map(indented, lines), "</ace-skill>"])


def _apply(verdict: Verdict | None, proposal: Proposal, others: Sequence[Run]) -> None:
    if proposal.needs_only_form:
        if verdict and verdict.verdict == "keep" and verdict.only_form:
            proposal.held = None
        return
    if verdict is None:
        proposal.held = "The check gave no verdict on it."
        return
    if verdict.verdict == "keep":
        return
    grounds, skill = Grounds([*proposal.runs, *others]), proposal.skill
    reason, when = (printable(clip(grounds.customers.masked(text), 300)) for text in (verdict.reason, verdict.when))
    if verdict.verdict == "narrow" and when:
        proposal.skill = replace(skill, issue=when)
    elif verdict.verdict != "contradicts":
        proposal.held = f"The check doubts it: {reason}"
    elif not (verdict.owner_said_so and proposal.basis == "owner"):
        note = f"A run teaches this, against the agent's instructions: {skill.insight} {reason}"
        proposal.skill = replace(skill, section="harness", insight=note)
