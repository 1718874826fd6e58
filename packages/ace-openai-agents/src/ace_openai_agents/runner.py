"""The batch runner and its two steps."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, Unpack

from agents import Agent, Runner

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
from ace_openai_agents.attaching import Attachment, Turn, running
from ace_openai_agents.result import OpenAIAgentsResult, to_trace


class OpenAIAgentsExecuteStep:
    """The step that runs the agent on the sample, with skills. `run_options` are keywords of `Runner.run`.

    Its `OpenAIAgentsResult` is `trace` and `metadata["result"]`.
    """

    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"trace", "injected_skill_ids"})

    def __init__(self, agent: Agent[Any], run_options: Mapping[str, Any] | None = None) -> None:
        self.agent = agent
        self.run_options = dict(run_options or {})

    async def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        task = ctx.task()
        turn = Turn(lambda _: asyncio.to_thread(ctx.skills_for, task))
        options = Attachment(turn, self.agent, task, self.run_options).options
        raw, failure = None, None
        try:
            with running():
                raw = await Runner.run(self.agent, task, **options)
        except PipelineCancelled:
            raise
        except Exception as error:  # noqa: BLE001 - a failed run is learned from
            failure = error
        return ctx.with_result(replace(turn.transcript.result(raw, failure), task=task), turn.delivered)


class OpenAIAgentsToTrace:
    """The step that turns an `OpenAIAgentsResult` into a `Trace`. It skips one that waits or has no messages."""

    requires = provides = frozenset({"trace"})

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        if not isinstance(ctx.trace, OpenAIAgentsResult):
            raise TypeError("This step needs an OpenAIAgentsResult in `trace`. Put OpenAIAgentsExecuteStep first.")
        if ctx.trace.waiting or not ctx.trace.messages:
            raise SkipSample
        truth = getattr(ctx.sample, "ground_truth", None)
        return ctx.replace(trace=replace(to_trace(ctx.trace), ground_truth=truth, skill_ids=ctx.injected_skill_ids))


class OpenAIAgents(ACERunner):
    """A runner that gives each task to an agent and learns from it.

    The answer is in `result.context.metadata["result"]`.
    """

    @classmethod
    def from_roles(
        cls,
        *,
        agent: Agent[Any],
        reflector: ReflectorLike,
        skill_manager: SkillManagerLike,
        run_options: Mapping[str, Any] | None = None,
        **options: Unpack[RunnerOptions],
    ) -> Self:
        steps: list[Step] = [OpenAIAgentsExecuteStep(agent, run_options), OpenAIAgentsToTrace()]
        return cls.from_steps(steps, reflector=reflector, skill_manager=skill_manager, **options)

    @classmethod
    def from_model(
        cls, agent: Agent[Any], *, run_options: Mapping[str, Any] | None = None, **options: Unpack[AdapterOptions]
    ) -> Self:
        """Without `ace_model`: `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded."""
        return cls.from_steps([OpenAIAgentsExecuteStep(agent, run_options), OpenAIAgentsToTrace()], **options)
