"""The judge of skills that look alike."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from ace.protocols import ConsolidationOperation, DeleteOp, MergeOp, UpdateOp
from ace.providers.loop import run_async, run_sync
from ace.roles.role import Role, prompt
from ace.skillbook import Skill
from ace.skillbook.prompt import skill_line
from ace.text import clip, defuse

_MAX_TEXT_CHARS = 12_000  # as much as a group can hold


class Decision(BaseModel):
    reason: str
    action: Literal["merge", "drop", "reword"]
    ids: list[str]
    keep_id: str = ""
    issue: str = ""
    insight: str = ""


class Consolidation(BaseModel):
    decisions: list[Decision]


class Consolidator(Role):
    """One request decides several groups."""

    name = "consolidator"

    @property
    def groups_at_once(self) -> int:
        return 2 if self.client.is_local else 8

    def judge(self, groups: Sequence[Sequence[Skill]]) -> list[ConsolidationOperation]:
        return run_sync(self._judge(groups))

    async def judge_async(self, groups: Sequence[Sequence[Skill]]) -> list[ConsolidationOperation]:
        return await run_async(self._judge(groups))

    async def _judge(self, groups: Sequence[Sequence[Skill]]) -> list[ConsolidationOperation]:
        message = "\n\n".join("\n".join(["<ace-group>", *map(_describe, group), "</ace-group>"]) for group in groups)
        answer, _ = await self.ask(Consolidation, prompt("consolidator"), message)
        return [operation for decision in answer.decisions for operation in _operations(decision)]


def _describe(skill: Skill) -> str:
    runs = len({source.trace_uid for source in skill.occurrences})
    facts = f"helped {skill.helpful_count}, harmed {skill.harmful_count}, runs behind it {runs}"
    return f"{skill_line(skill)}\n  ({facts}, learned {defuse(skill.created_at[:19])}{', pinned' * skill.pinned})"


def _operations(decision: Decision) -> list[ConsolidationOperation]:
    """A decision that is ambiguous changes nothing."""
    reason = clip(decision.reason, 300)
    content = " → ".join(filter(None, (decision.issue.strip(), decision.insight.strip())))
    if len(content) > _MAX_TEXT_CHARS or (decision.issue.strip() and not decision.insight.strip()):
        return []
    if decision.action == "merge":
        return [MergeOp("MERGE", decision.ids, content, decision.keep_id, reason)]
    if decision.action == "reword":
        return [UpdateOp("UPDATE", decision.ids[0], content, reason)] if len(decision.ids) == 1 else []
    if len(decision.ids) > 1 and not decision.keep_id:  # both sides of a contradiction, and no winner
        return []
    return [DeleteOp("DELETE", key, reason) for key in decision.ids if key != decision.keep_id]
