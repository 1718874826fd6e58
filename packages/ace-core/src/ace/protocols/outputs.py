"""What the roles return."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, InstanceOf, model_validator

from ace.identity import InsightSource
from ace.skillbook import UpdateBatch, UpdateOperation


class AgentOutput(BaseModel):
    reasoning: str
    final_answer: str
    skill_ids: list[str] = Field(default_factory=list)
    raw: dict[str, Any] = Field(default_factory=dict)
    trace_context: Any = None


class ReflectorOutput(BaseModel):
    """An analysis of one run. With no `key_insight` and no `correct_approach`, the run taught nothing new."""

    reasoning: str
    error_identification: str = ""
    root_cause_analysis: str = ""
    correct_approach: str
    key_insight: str
    raw: dict[str, Any] = Field(default_factory=dict)


class SkillManagerOutput(BaseModel):
    """`update` is the audit trail of changes already made. `unaccounted` indexes reflections that were passed over."""

    update: InstanceOf[UpdateBatch]
    raw: dict[str, Any] = Field(default_factory=dict)
    unaccounted: list[int] = Field(default_factory=list)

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
    """A reflection with the run that it is about. A group of these is curated together."""

    reflection: ReflectorOutput
    source: InsightSource | None = None
    task: str = ""
    injected_skill_ids: tuple[str, ...] = ()
