"""The base of the roles that work through tools, within a budget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import pydantic_ai
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RunUsage, UsageLimits

from ace.providers.client import ModelLike
from ace.providers.metered_model import UsageCallback
from ace.roles.role import Role


@dataclass
class AgenticConfig:
    """The budget of one run: all its requests and tokens together."""

    max_tokens: int = 500_000
    max_requests: int = 50
    usage_callback: UsageCallback | None = None


@dataclass(kw_only=True)
class AgenticDeps:
    """What a run's tools share."""

    config: AgenticConfig
    usage: RunUsage = field(default_factory=RunUsage)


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
    ) -> Output | None:
        """Run to the final output. None if `finished`, shown the next request, says that it is not needed."""
        limits = UsageLimits(request_limit=self.config.max_requests, total_tokens_limit=self.config.max_tokens)
        async with agent.iter(message, model=model, deps=deps, usage=deps.usage, usage_limits=limits) as run:
            async for node in run:
                if pydantic_ai.Agent.is_model_request_node(node) and finished(node.request):
                    return None
        return run.result.output if run.result else None
