"""What passes from step to step."""

from dataclasses import dataclass
from typing import Literal

from ace.protocols.outputs import AgentOutput, ReflectorOutput
from ace.protocols.samples import EnvironmentResult
from ace.skillbook import SkillbookView, UpdateBatch
from ace.store import TraceRecord
from ace_pipeline import StepContext


@dataclass(frozen=True)
class ACEStepContext(StepContext):
    """In "offline" mode a trace is known by its content, and learned once. Each "online" run is a new trace."""

    mode: Literal["online", "offline"] = "online"
    skillbook: SkillbookView | None = None
    trace: object | None = None
    agent_output: AgentOutput | None = None
    evaluation: EnvironmentResult | None = None
    injected_skill_ids: tuple[str, ...] = ()
    record: TraceRecord | None = None
    reflections: tuple[ReflectorOutput, ...] = ()
    skill_manager_output: UpdateBatch | None = None
    epoch: int = 1
    total_epochs: int = 1
    step_index: int = 0
    total_steps: int | None = None
    global_sample_index: int = 0
