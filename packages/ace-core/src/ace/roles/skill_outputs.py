"""How a SkillManager run ends: with `finish`, or, without tool calling, with all its changes in one object."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_ai import RunContext

from ace.roles.role import at_most
from ace.roles.skill_tools import CHANGING, Curation, Section


class Dismissal(BaseModel):
    source: int
    reason: str


async def finish(ctx: RunContext[Curation], reasoning: str = "", dismissed: tuple[Dismissal, ...] = ()) -> str:
    """End the run, dismissing the reflections that teach nothing."""
    for dismissal in dismissed:
        ctx.deps.dismiss(dismissal.source, dismissal.reason)
    return reasoning


class Add(BaseModel):
    action: Literal["add_skill"]
    sources: list[int] = Field(min_length=1, max_length=4)
    issue: str = at_most(250)
    insight: str = at_most(800)
    keywords: list[str] = Field(max_length=4)
    section: Section = "context"


class Tag(BaseModel):
    action: Literal["tag_skill"]
    sources: list[int] = Field(min_length=1, max_length=4)
    skill_id: str
    delta: Literal[1, 0, -1]


class Update(BaseModel):
    action: Literal["update_skill"]
    sources: list[int] = Field(min_length=1, max_length=4)
    skill_id: str
    issue: str = at_most(250)
    insight: str = at_most(800)


class Remove(BaseModel):
    action: Literal["remove_skill"]
    sources: list[int] = Field(min_length=1, max_length=4)
    skill_id: str
    reason: str = at_most(200)


class Dismiss(BaseModel):
    action: Literal["dismiss"]
    sources: list[int] = Field(min_length=1, max_length=4)
    reason: str = at_most(200)


class Changes(BaseModel):
    changes: list[Add | Tag | Update | Remove | Dismiss] = Field(min_length=1, max_length=16)


async def apply_changes(ctx: RunContext[Curation], output: Changes) -> None:
    """Through the same functions as tool calls."""
    for change in output.changes:
        if isinstance(change, Dismiss):
            await finish(ctx, dismissed=tuple(Dismissal(source=n, reason=change.reason) for n in change.sources))
        else:
            tool: Any = CHANGING[change.action]
            await tool(ctx, **change.model_dump(exclude={"action"}))
