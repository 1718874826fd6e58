"""The batch runner and its two steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, Unpack

from pydantic_ai.agent import AbstractAgent

from ace import (
    ACERunner,
    ACEStepContext,
    AdapterOptions,
    PipelineCancelled,
    ReflectorLike,
    RunnerOptions,
    SkillManagerLike,
    SkipSample,
    Step,
)
from ace_pydantic_ai.capability import RunCapability
from ace_pydantic_ai.result import PydanticAIResult, to_trace

AnyAgent = AbstractAgent[Any, Any]


class PydanticAIExecuteStep:
    """The step that runs the agent on the sample, with skills. `run_options` are keywords of `agent.run`.

    Its `PydanticAIResult` is `trace` and `metadata["result"]`.
    """

    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"trace", "injected_skill_ids"})

    def __init__(self, agent: AnyAgent, run_options: Mapping[str, Any] | None = None) -> None:
        self.agent = agent
        self.run_options = dict(run_options or {})

    async def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        task = ctx.task()
        run = RunCapability(skills=ctx.skills_for(task))
        options = dict(self.run_options)
        options["capabilities"] = [*(options.get("capabilities") or ()), run]
        raw, failure = None, None
        try:
            raw = await self.agent.run(task, **options)
        except Exception as error:
            if run.transcript is None or isinstance(error, PipelineCancelled):  # the agent never started
                raise
            failure = error
        assert run.transcript
        return ctx.with_result(run.transcript.result(raw, failure), run.delivered)


class PydanticAIToTrace:
    """The step that turns a `PydanticAIResult` into a `Trace`. It skips one that waits or has no messages."""

    requires = provides = frozenset({"trace"})

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        if not isinstance(ctx.trace, PydanticAIResult):
            raise TypeError("PydanticAIToTrace needs a PydanticAIResult in `trace`. Put PydanticAIExecuteStep first.")
        if ctx.trace.waiting or not ctx.trace.messages:
            raise SkipSample
        truth = getattr(ctx.sample, "ground_truth", None)
        return ctx.replace(trace=replace(to_trace(ctx.trace), ground_truth=truth, skill_ids=ctx.injected_skill_ids))


class PydanticAI(ACERunner):
    """A runner that gives each task to an agent and learns from it.

    The answer is in `result.context.metadata["result"]`.
    """

    @classmethod
    def from_roles(
        cls,
        *,
        agent: AnyAgent,
        reflector: ReflectorLike,
        skill_manager: SkillManagerLike,
        run_options: Mapping[str, Any] | None = None,
        **options: Unpack[RunnerOptions],
    ) -> Self:
        steps: list[Step] = [PydanticAIExecuteStep(agent, run_options), PydanticAIToTrace()]
        return cls.from_steps(steps, reflector=reflector, skill_manager=skill_manager, **options)

    @classmethod
    def from_model(
        cls, agent: AnyAgent, *, run_options: Mapping[str, Any] | None = None, **options: Unpack[AdapterOptions]
    ) -> Self:
        """Without `ace_model`: `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded."""
        return cls.from_steps([PydanticAIExecuteStep(agent, run_options), PydanticAIToTrace()], **options)
