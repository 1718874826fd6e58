"""The outcome of one run, and its trace."""

from dataclasses import dataclass, field, replace
from typing import Any

from agents.result import RunResultBase

from ace.traces import Trace, turn_of

Item = dict[str, Any]
"""A message, a tool call or a result, as the Responses API has it. The SDK uses that form for every model."""


@dataclass(frozen=True)
class OpenAIAgentsResult:
    """What one run of an agent did. `success` says only that the run did not fail."""

    task: str
    output: str = ""
    success: bool = True
    error: str | None = None
    cancelled: bool = False
    waiting: bool = False
    """It stopped for an approval, or at a checkpoint."""
    instructions: str = ""
    """Those of the last agent."""
    messages: list[Item] = field(default_factory=list)
    """This turn as the model got it, without the skills. Empty if an input guardrail refused it."""
    earlier: list[Item] = field(default_factory=list)
    """The opening system messages and the turn before."""
    usage: dict[str, Any] = field(default_factory=dict)
    """`input_tokens` and `output_tokens` of all its requests, and `model` if its agents name one."""
    raw_result: RunResultBase | None = None


def to_trace(result: OpenAIAgentsResult) -> Trace:
    """It has an outcome only for an error: a run that ends may still be wrong."""
    turn = turn_of(result.messages, earlier=[{"role": "system", "content": result.instructions}, *result.earlier])
    return replace(
        turn,
        answer=turn.answer or result.output,
        error=result.error,
        success=None if result.success else False,
        extra={"note": "The caller stopped this run before its end."} if result.cancelled else None,
    )
