"""What the roles return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field, InstanceOf, model_validator

from ace.identity import InsightSource
from ace.lesson import ARROW, Lesson
from ace.related import Run, StoredRuns
from ace.skillbook import UpdateBatch, UpdateOperation
from ace.skillbook.views import SkillSet


class AgentOutput(BaseModel):
    reasoning: str
    final_answer: str
    skill_ids: list[str] = Field(default_factory=list)
    raw: dict[str, Any] = Field(default_factory=dict)
    trace_context: Any = None


class ReflectorOutput(BaseModel):
    """An analysis of one run. With no lesson and no `correct_approach`, the run taught nothing new.

    Give `lessons`, from which `key_insight` and `correct_approach` are derived, or just those two texts. `success` is
    the reflector's own opinion of the run. ACE's reflectors set `needs_checks`.
    """

    reasoning: str
    error_identification: str = ""
    root_cause_analysis: str = ""
    correct_approach: str = ""
    key_insight: str = ""
    lessons: tuple[Lesson, ...] = ()
    success: bool | None = None
    needs_checks: bool = False
    raw: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _derive_texts(self) -> Self:
        self.key_insight = self.key_insight or _as_text(self.lessons)
        self.correct_approach = self.correct_approach or "\n".join(lesson.do for lesson in self.lessons)
        return self

    def taught(self) -> tuple[Lesson, ...]:
        """`lessons`, unless a role wrote or edited `key_insight` itself: each line of that is then a lesson."""
        if self.key_insight == _as_text(self.lessons):
            return self.lessons
        lines = (line.partition(ARROW) for line in self.key_insight.splitlines() if line.strip())
        return tuple(Lesson(first, rest) if arrow else Lesson("", first) for first, arrow, rest in lines)


def _as_text(lessons: tuple[Lesson, ...]) -> str:
    return "\n".join(map(str, lessons))


class SkillManagerOutput(BaseModel):
    """What a skill manager returns.

    `update` is the audit trail of changes already made. `unaccounted` indexes reflections that were passed over,
    and `dropped` says what the checks left out.
    """

    update: InstanceOf[UpdateBatch]
    raw: dict[str, Any] = Field(default_factory=dict)
    unaccounted: list[int] = Field(default_factory=list)
    dropped: list[str] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _accept_flat_fields(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "update" in data:
            return data
        listed = data.get("operations", [])
        operations = [item if isinstance(item, UpdateOperation) else UpdateOperation.from_json(item) for item in listed]
        return {**data, "update": UpdateBatch(data.get("reasoning", ""), operations)}


@dataclass(frozen=True)
class Evidence:
    """A reflection with the run that it is about. A group of these is curated together.

    `stored` has the book's other runs. `retry`, where the agent may be run again, does so with the given skills and
    returns the new run.
    """

    reflection: ReflectorOutput
    source: InsightSource | None = None
    task: str = ""
    injected_skill_ids: tuple[str, ...] = ()
    run: Run | None = None
    stored: StoredRuns | None = None
    retry: Callable[[SkillSet], Run] | None = None
