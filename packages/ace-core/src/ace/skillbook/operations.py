"""Changes as data. Every change to a book is one of these, so its history can be replayed."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from ace.errors import InputError
from ace.identity import InsightSource
from ace.skillbook.skill import SECTIONS, Skill, normal_keywords
from ace.store import now

OperationType = Literal["ADD", "UPDATE", "TAG", "REMOVE"]
Sources = InsightSource | Mapping[str, Any] | Sequence[InsightSource | Mapping[str, Any]] | None
COUNTER_OF = {1: "helpful_count", -1: "harmful_count", 0: "neutral_count"}


@dataclass
class UpdateOperation:
    """One change to one skill.

    TAG reads `metadata["delta"]`. ADD and UPDATE set any other fields of the skill from `metadata["state"]`.
    """

    type: OperationType
    section: str = ""
    issue: str | None = None
    keywords: list[str] = field(default_factory=list)
    insight: str | None = None
    skill_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    reason: str | None = None
    insight_source: Sources = None
    learning_index: int | None = None
    reflection_index: int | None = None
    reflection_indices: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.type not in ("ADD", "UPDATE", "TAG", "REMOVE"):
            raise InputError(f"An operation is ADD, UPDATE, TAG or REMOVE, not {self.type!r}.")
        if self.type == "TAG" and self.metadata.get("delta") not in COUNTER_OF:
            raise InputError("A tag's delta is 1 (helpful), -1 (harmful) or 0 (neutral).")

    @property
    def sources(self) -> list[InsightSource]:
        given = self.insight_source or []
        listed = given if isinstance(given, Sequence) else [given]
        return [item if isinstance(item, InsightSource) else InsightSource.from_dict(item) for item in listed]

    @property
    def only_repeats(self) -> bool:
        """Whether it is an UPDATE that changes nothing, and only notes more runs that teach the skill."""
        return self.type == "UPDATE" and not (self.issue or self.insight or self.keywords or self.metadata)

    def to_json(self) -> dict[str, Any]:
        values = {**vars(self), "insight_source": [source.to_dict() for source in self.sources]}
        return {name: value for name, value in values.items() if value not in (None, "", [], {})}

    @classmethod
    def from_json(cls, payload: Mapping[str, Any]) -> "UpdateOperation":
        known = {item.name: payload[item.name] for item in fields(cls) if payload.get(item.name) is not None}
        return cls(**{**known, "type": str(payload.get("type")).upper()})


@dataclass
class UpdateBatch:
    """The audit trail of one commit. `Skillbook.apply_update` replays it."""

    reasoning: str
    operations: list[UpdateOperation] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"reasoning": self.reasoning, "operations": [operation.to_json() for operation in self.operations]}

    @classmethod
    def from_json(cls, payload: Mapping[str, Any]) -> "UpdateBatch":
        operations = [UpdateOperation.from_json(item) for item in payload.get("operations", [])]
        return cls(payload.get("reasoning", ""), operations)


def new_skill(operation: UpdateOperation, skill_id: str) -> Skill:
    """A section of another name becomes `context`, with that name as the first keyword."""
    section, issue, insight = operation.section.strip().lower(), operation.issue or "", operation.insight
    keywords = normal_keywords(operation.keywords)
    if section not in SECTIONS:
        section, keywords, insight = "context", normal_keywords([section, *keywords]), insight or issue
    values = {"section": section, "keywords": keywords or [section], "issue": issue, "insight": insight}
    state = operation.metadata.get("state", {})
    values["uid"] = "" if "created_at" in state else new_uid()
    return Skill(id=skill_id, **(values | state))


def new_uid() -> str:
    return secrets.token_hex(6)


def changed_skill(skill: Skill, operation: UpdateOperation) -> Skill:
    """The skill after an UPDATE or a REMOVE; the same object if that changes nothing."""
    if operation.type == "REMOVE":
        values: dict[str, Any] = {"active": False, "held": None}
    else:
        text = {"issue": operation.issue, "insight": operation.insight}
        values = {name: value for name, value in text.items() if value is not None}
        values["keywords"] = normal_keywords(operation.keywords) or skill.keywords
        values |= operation.metadata.get("state", {})
    if values.get("active"):
        values["held"] = None
    if all(getattr(skill, name) == value for name, value in values.items()):
        return skill
    return replace(skill, **{"updated_at": now(), **values})


def tagged_skill(skill: Skill, delta: int, replaced: Sequence[int | None]) -> Skill:
    """Count one vote for each entry of `replaced`, which holds the same task's earlier vote, if any."""
    counts = {name: getattr(skill, name) for name in COUNTER_OF.values()}
    for earlier in replaced:
        if earlier is not None:
            counts[COUNTER_OF[earlier]] = max(0, counts[COUNTER_OF[earlier]] - 1)
        counts[COUNTER_OF[delta]] += 1
    return replace(skill, **counts)
