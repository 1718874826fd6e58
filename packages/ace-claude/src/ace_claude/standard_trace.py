"""The trace that both runners make."""

from collections.abc import Mapping
from typing import Protocol

from ace import ACEStepContext


class Result(Protocol):
    task: str
    success: bool
    output: str
    error: str | None


def standard_trace(ctx: ACEStepContext, result: Result, steps: Mapping[str, object]) -> dict[str, object]:
    """A run's trace. Only a failure counts as an outcome: a run that ended well may still be wrong."""
    return {
        "question": result.task,
        "reasoning": "",
        **steps,
        "answer": result.output,
        "skill_ids": list(ctx.injected_skill_ids),
        "feedback": None,
        "ground_truth": getattr(ctx.sample, "ground_truth", None),
        **({} if result.success else {"success": False, "error": result.error}),
    }
