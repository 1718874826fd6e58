"""The live loop."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any, Self, Unpack, cast

from ace.protocols import ACEStepContext, AgentLike, ReflectorLike, Sample, SkillManagerLike, TaskEnvironment
from ace.providers.settings import ModelChoice
from ace.runners.base import ACERunner
from ace.runners.options import (
    LearningOptions,
    RunnerOptions,
    book_from,
    roles_from,
    runner_options,
    settings_from,
    tail_from,
)
from ace.skillbook import Skillbook
from ace.steps import AgentStep, EvaluateStep, RecordStep, Step
from ace.steps.retry import TRIAL_STEPS
from ace_pipeline import CancellationToken, Pipeline, SampleResult


class ACE(ACERunner):
    """An agent answers each sample, an environment judges the answer, and the book learns from both.

    With `trial`, the agent answers a failed sample again, and a skill that does not mend it is not kept. That is the
    default only for an agent that `is_repeatable`, as the built-in one is.
    """

    def __init__(self, pipeline: Pipeline[ACEStepContext], skillbook: Skillbook, *, trial: bool | None = None) -> None:
        super().__init__(pipeline, skillbook)
        execute = list(takewhile(lambda step: not isinstance(step, RecordStep), pipeline.steps))
        if trial is None:
            is_standard = list(map(type, execute)) == [AgentStep, EvaluateStep]
            trial = is_standard and getattr(cast("AgentStep", execute[0]).agent, "is_repeatable", False) is True
        self._trial = {TRIAL_STEPS: execute} if trial else {}

    @classmethod
    def from_roles(
        cls,
        *,
        agent: AgentLike,
        reflector: ReflectorLike | Step,
        skill_manager: SkillManagerLike,
        environment: TaskEnvironment | None = None,
        trial: bool | None = None,
        **options: Unpack[RunnerOptions],
    ) -> Self:
        settings = settings_from(options, RunnerOptions, cls.__name__, needs_model=False)
        book = book_from(options)
        execute: list[Step] = [AgentStep(agent, book), EvaluateStep(environment)]
        tail = tail_from(reflector, skill_manager, book, settings, options)
        return cls(Pipeline([*execute, *tail]), book, trial=trial)

    @classmethod
    def from_model(
        cls,
        model: "ModelChoice | None" = None,
        *,
        environment: TaskEnvironment | None = None,
        trial: bool | None = None,
        **options: Unpack[LearningOptions],
    ) -> Self:
        """Without a model: `ACE_MODEL`, else `ace.toml`, else the local model."""
        settings = settings_from(options, LearningOptions, cls.__name__, model)
        roles = roles_from(settings, options)
        return cls.from_roles(**vars(roles), environment=environment, trial=trial, **runner_options(options, settings))

    def run(
        self,
        samples: Iterable[Any],
        epochs: int = 1,
        *,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """A sample is a `Sample`, a dict of its fields, or a question alone."""
        return super().run(samples, epochs, wait=wait, workers=workers, cancel_token=cancel_token)

    def _build_context(self, item: Any, **place: Any) -> ACEStepContext:
        if isinstance(item, str):
            item = Sample(item)
        elif isinstance(item, dict) and "question" in item and item.keys() <= Sample.__annotations__.keys():
            item = Sample(**item)
        return super()._build_context(item, **place).replace(metadata=self._trial)
