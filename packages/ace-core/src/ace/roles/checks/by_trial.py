"""The check by trial: the agent takes the sample that it failed once more, with the skills that it taught."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import BaseModel

from ace.errors import LearningError
from ace.prompts import prompt
from ace.providers.asking import at_most
from ace.providers.reflection_request import framed
from ace.related import Run
from ace.roles.checks.by_code import check_by_code
from ace.roles.checks.proposal import Proposal
from ace.roles.role import Role
from ace.roles.small_reflection import ANSWER
from ace.skillbook import Draft, UpdateBatch
from ace.skillbook.prompt import indented
from ace.skillbook.views import SkillSet
from ace.text import clip, printable
from ace.traces import render

_RUN_TOKENS = 1_500

Retry = Callable[[SkillSet], Run]


class Rewritten(BaseModel):
    when: str = at_most(250)
    do: str = at_most(400)


class Rewriter(Role):
    name = "rewriter"

    async def put_on_trial(self, proposals: Sequence[Proposal], draft: Draft) -> None:
        """Each is tried on the first failed sample that taught it, and is rewritten once if that does not mend it."""
        by_sample: dict[Retry, list[Proposal]] = {}
        for proposal in proposals:
            if retry := next((item.retry for item in proposal.evidence if item.retry), None):
                by_sample.setdefault(retry, []).append(proposal)
        for retry, taught in by_sample.items():
            if _is_failed(second := await asyncio.to_thread(_with_skills, retry, taught, draft)):
                written = [proposal.skill for proposal in taught]
                for proposal in taught:
                    await self._rewrite(proposal, second, draft)
                is_new = any(each.is_served and each.skill not in written for each in taught)
                if not is_new or _is_failed(await asyncio.to_thread(_with_skills, retry, taught, draft)):
                    for proposal in taught:
                        proposal.dropped = "It did not mend the sample that taught it."

    async def _rewrite(self, proposal: Proposal, failed: Run, draft: Draft) -> None:
        skill = proposal.skill
        message = f"{framed(render(failed.trace, _RUN_TOKENS))}\n\n{indented(f'The skill: {skill.text}')}"
        try:
            answer, _ = await self.ask_if_accepted(Rewritten, prompt("rewriter"), message)
        except LearningError:
            return
        when, do = printable(clip(answer.when, 250)), printable(answer.do.strip()[:1_200])
        rule = next((lesson.rule for lesson in proposal.lessons), "")
        if rule.startswith(ANSWER):
            do = rule
        elif self.client.traits.is_easily_distracted:  # it would narrow the situation to this one task
            when, do = skill.issue, f"{rule} {do}".strip()
        if when and do:
            proposal.skill = replace(skill, issue=when, insight=do)
            await asyncio.to_thread(check_by_code, proposal, draft)


def _with_skills(retry: Retry, proposals: Sequence[Proposal], draft: Draft) -> Run:
    skills = draft.scratch()
    skills.apply_update(UpdateBatch("", [op for each in proposals if each.is_served for op in each.operations()]))
    return retry(skills)


def _is_failed(run: Run) -> bool:
    return run.trace.success is False
