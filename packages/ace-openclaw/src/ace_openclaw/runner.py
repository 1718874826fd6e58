from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, Unpack

from ace import ACERunner, LearningOptions, ReflectorLike, RunnerOptions, SkillManagerLike
from ace.steps import Step
from ace_openclaw.execute import OpenClawExecuteStep, StrPath
from ace_openclaw.to_trace import OpenClawToTraceStep

if TYPE_CHECKING:
    from ace.runners.options import ModelChoice


class OpenClaw(ACERunner):
    """Gives an OpenClaw agent each task, with the skills, and learns from the turn. `model` is the agent's own."""

    @classmethod
    def from_roles(
        cls,
        *,
        reflector: ReflectorLike | Step,
        skill_manager: SkillManagerLike,
        agent: str = "main",
        local: bool = False,
        model: str | None = None,
        timeout: float = 600,
        state_dir: StrPath | None = None,
        command: StrPath | Sequence[StrPath] = "openclaw",
        **learning: Unpack[RunnerOptions],
    ) -> Self:
        run = OpenClawExecuteStep(
            agent, local=local, model=model, timeout=timeout, state_dir=state_dir, command=command
        )
        steps: list[Step] = [run, OpenClawToTraceStep()]
        return cls.from_steps(steps, reflector=reflector, skill_manager=skill_manager, **learning)

    @classmethod
    def from_model(
        cls,
        *,
        ace_model: "ModelChoice | None" = None,
        agent: str = "main",
        local: bool = False,
        model: str | None = None,
        timeout: float = 600,
        state_dir: StrPath | None = None,
        command: StrPath | Sequence[StrPath] = "openclaw",
        **learning: Unpack[LearningOptions],
    ) -> Self:
        """`ace_model` learns; else `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded."""
        run = OpenClawExecuteStep(
            agent, local=local, model=model, timeout=timeout, state_dir=state_dir, command=command
        )
        return cls.from_steps([run, OpenClawToTraceStep()], ace_model, **learning)
