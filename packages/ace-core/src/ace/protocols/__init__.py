"""The roles' contracts, and what they pass to each other."""

from ace.protocols.context import ACEStepContext
from ace.protocols.deduplication import (
    ConsolidationOperation,
    ConsolidatorLike,
    DeduplicationConfig,
    DeduplicationManagerLike,
    DeleteOp,
    KeepOp,
    MergeOp,
    UpdateOp,
)
from ace.protocols.outputs import AgentOutput, Evidence, ReflectorOutput, SkillManagerOutput
from ace.protocols.roles import GROUP_SIZE, AgentLike, ReflectorLike, SkillManagerLike
from ace.protocols.samples import ACESample, EnvironmentResult, Sample, SimpleEnvironment, TaskEnvironment

__all__ = [
    "GROUP_SIZE",
    "ACESample",
    "ACEStepContext",
    "AgentLike",
    "AgentOutput",
    "ConsolidationOperation",
    "ConsolidatorLike",
    "DeduplicationConfig",
    "DeduplicationManagerLike",
    "DeleteOp",
    "EnvironmentResult",
    "Evidence",
    "KeepOp",
    "MergeOp",
    "ReflectorLike",
    "ReflectorOutput",
    "Sample",
    "SimpleEnvironment",
    "SkillManagerLike",
    "SkillManagerOutput",
    "TaskEnvironment",
    "UpdateOp",
]
