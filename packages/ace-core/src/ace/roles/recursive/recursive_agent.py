"""The base of the roles that work through tools, within a budget."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import pydantic_ai
from pydantic_ai import RunContext, Tool, ToolDefinition, ToolOutput
from pydantic_ai.exceptions import ModelRequestRejectedError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RunUsage, UsageLimits

from ace.observability import trace_if_asked
from ace.prompts import prompt
from ace.providers.asking import with_cache_point
from ace.providers.client import ModelLike
from ace.providers.metered_model import request_tokens
from ace.roles.recursive.budget import AgenticConfig, Budget, BudgetExhausted
from ace.roles.recursive.compaction import REPLY_TOKENS, CompactingModel, Transcript
from ace.roles.recursive.sandbox import TraceSandbox
from ace.roles.role import Role
from ace.text import defuse

__all__ = ["AgenticConfig", "AgenticDeps", "BudgetExhausted", "RecursiveAgent"]

_TOOLS_TOKENS = 1_000


@dataclass(kw_only=True)
class AgenticDeps:
    """What a run's tools share. A child has a copy, with its own `depth`, `budget` and `model`."""

    config: AgenticConfig
    usage: RunUsage = field(default_factory=RunUsage)
    sandbox: TraceSandbox | None = None
    depth: int = 0
    history: list[dict[str, object]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    budget: Budget = field(init=False)
    model: CompactingModel | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.budget = Budget(self.config.max_requests, self.config.max_tokens)


Deps = TypeVar("Deps", bound=AgenticDeps)
Output = TypeVar("Output")


class RecursiveAgent(Role):
    def __init__(
        self, model: ModelLike, config: AgenticConfig | None = None, *, model_settings: ModelSettings | None = None
    ) -> None:
        self.config = config or AgenticConfig()
        super().__init__(model, model_settings=model_settings, usage_callback=self.config.usage_callback)

    async def run_agent(
        self,
        agent: pydantic_ai.Agent[Deps, Output],
        model: Model,
        message: str,
        deps: Deps,
        *,
        finished: Callable[[ModelRequest], bool] = lambda _: False,
        wrap_up: bool = False,
    ) -> Output | None:
        """Run to the final output. None if `finished`, shown the next request, says that it is not needed.

        With `wrap_up`, the last request that the budget allows asks for the output and offers no other tool.

        Raises:
            BudgetExhausted: The budget ended first.
        """
        on_summary = partial(self.on_compaction, deps)
        deps.model = CompactingModel(model, deps.config, deps.budget, deps.usage, on_summary, wrap_up=wrap_up)
        trace_if_asked(agent)
        unlimited = UsageLimits(request_limit=None)  # the budget is checked before each request instead
        marked = with_cache_point(message, deps.model) if isinstance(message, str) else message
        async with agent.iter(marked, model=deps.model, deps=deps, usage=deps.usage, usage_limits=unlimited) as run:
            async for node in run:
                if pydantic_ai.Agent.is_model_request_node(node) and finished(node.request):
                    return None
        return run.result.output if run.result else None

    def on_compaction(self, deps: AgenticDeps, summary: str, messages: Transcript) -> None:
        """Called when `summary` replaces `messages`. Keeps both in the sandbox's `history`. It must not block."""
        deps.history.append({"depth": deps.depth, "summary": summary, "messages": messages})
        if deps.sandbox:
            deps.sandbox.inject("history", deps.history)

    def sandbox_tools(self) -> list[Tool[Any]]:
        """`execute_code` and `recurse`, for an agent whose deps have a sandbox."""
        return [
            Tool(self.execute_code, takes_ctx=True, sequential=True, strict=False, prepare=_with_its_limit),
            Tool(self.recurse, takes_ctx=True, sequential=True, strict=False, prepare=_above_max_depth),
        ]

    async def execute_code(self, ctx: RunContext[AgenticDeps], code: str) -> str:
        """Run Python in the sandbox. Gives what it prints, and its last expression."""
        assert ctx.deps.sandbox
        return str(await ctx.deps.sandbox.run(code))

    async def recurse(self, ctx: RunContext[AgenticDeps], prompt: str, context_code: str = "") -> str:
        """Hand one question that needs much reading to an assistant with your sandbox and part of your budget.

        It sees only `prompt` and the output of `context_code`.
        """
        deps, child = ctx.deps, copy.copy(ctx.deps)
        assert deps.model
        child.depth += 1
        closing = request_tokens(ctx.messages[:1]) + _TOOLS_TOKENS + 4 * REPLY_TOKENS
        child.budget = deps.budget.share(deps.config.child_budget_fraction, keep_tokens=closing)
        context = f"\n\n<ace-run>\n{await self.execute_code(ctx, context_code)}\n</ace-run>" if context_code else ""
        try:
            found = await self.run_agent(self._child, deps.model.wrapped, prompt + context, child, wrap_up=True)
        except BudgetExhausted:
            return "Too little budget is left for an assistant. Go on by yourself."
        except (UnexpectedModelBehavior, ModelRequestRejectedError) as error:
            return f"The assistant failed ({type(error).__name__}). Go on by yourself."
        deps.notes.append(defuse(found or ""))
        return deps.notes[-1]

    @cached_property
    def _child(self) -> pydantic_ai.Agent[AgenticDeps, str]:
        return pydantic_ai.Agent(
            name=f"{self.name}_child",
            deps_type=AgenticDeps,
            instructions=f"{prompt('child')}\n\n{prompt('sandbox')}",
            tools=self.sandbox_tools(),
            output_type=ToolOutput(_report, name="report", strict=False),
            retries=self.max_retries,
            model_settings=self.model_settings,
        )


async def _with_its_limit(ctx: RunContext[AgenticDeps], tool: ToolDefinition) -> ToolDefinition:
    assert ctx.deps.sandbox
    return replace(tool, description=f"{tool.description} Cut at {ctx.deps.sandbox.max_output_chars:,} characters.")


async def _above_max_depth(ctx: RunContext[AgenticDeps], tool: ToolDefinition) -> ToolDefinition | None:
    return tool if ctx.deps.depth < ctx.deps.config.max_depth else None


async def _report(findings: str) -> str:
    """Give your answer."""
    return findings
