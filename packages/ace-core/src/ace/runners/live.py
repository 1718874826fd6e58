"""The live loop."""

from typing import Any, Self, Unpack

from ace.protocols import ACEStepContext, AgentLike, ReflectorLike, Sample, SkillManagerLike, TaskEnvironment
from ace.runners.base import ACERunner
from ace.runners.options import LearningOptions, ModelChoice, RunnerOptions, book_from, roles_from, tail_from
from ace.steps import AgentStep, EvaluateStep, Step
from ace_pipeline import Pipeline


class ACE(ACERunner):
    """An agent answers each sample, an environment judges the answer, and the book learns from both."""

    @classmethod
    def from_roles(
        cls,
        *,
        agent: AgentLike,
        reflector: ReflectorLike | Step,
        skill_manager: SkillManagerLike,
        environment: TaskEnvironment | None = None,
        **options: Unpack[RunnerOptions],
    ) -> Self:
        book = book_from(options)
        execute: list[Step] = [AgentStep(agent, book), EvaluateStep(environment)]
        return cls(Pipeline([*execute, *tail_from(reflector, skill_manager, book, options)]), book)

    @classmethod
    def from_model(
        cls,
        model: "ModelChoice | None" = None,
        *,
        environment: TaskEnvironment | None = None,
        **options: Unpack[LearningOptions],
    ) -> Self:
        """Without a model: `ACE_MODEL`, else `ace.toml`, else the local model."""
        roles = roles_from(model, options)
        rest: RunnerOptions = options
        return cls.from_roles(**vars(roles), environment=environment, **rest)

    def _build_context(self, item: Any, **place: Any) -> ACEStepContext:
        return super()._build_context(Sample(item) if isinstance(item, str) else item, **place)
