"""The outcome of one run, and its trace."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import AgentRunResult
from pydantic_ai.messages import ModelMessage

from ace.traces import Trace, turn_of


@dataclass(frozen=True)
class PydanticAIResult:
    """What one run of an agent did. `success` says only that the run did not fail."""

    task: str
    output: str = ""
    success: bool = True
    error: str | None = None
    cancelled: bool = False
    waiting: bool = False
    """It stopped for an approval, or for a tool that runs elsewhere."""
    instructions: str = ""
    messages: list[ModelMessage] = field(default_factory=list)
    """This turn as the model got it, without the skills."""
    earlier: list[ModelMessage] = field(default_factory=list)
    """The system prompt and the turn before."""
    usage: dict[str, Any] = field(default_factory=dict)
    """`input_tokens` and `output_tokens` of all its requests, and `model` if they went to one."""
    raw_result: AgentRunResult[Any] | None = None


def to_trace(result: PydanticAIResult) -> Trace:
    """It has an outcome only for an error: a run that ends may still be wrong."""
    instructions = {"role": "system", "content": result.instructions}
    turn = turn_of(_bare(result.messages), earlier=[instructions, *_bare(result.earlier)])
    return replace(
        turn,
        answer=result.output or turn.answer,
        error=result.error,
        success=None if result.success else False,
        extra={"note": "The caller stopped this run before its end."} if result.cancelled else None,
    )


def _bare(messages: list[ModelMessage]) -> list[object]:
    """Without usage and other bookkeeping, which takes most of the time to copy."""
    return [{"kind": message.kind, "parts": message.parts} for message in messages]
