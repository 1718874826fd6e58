"""What the two runners' steps share."""

from collections.abc import Mapping
from typing import Protocol

from ace import ACEStepContext, SkillPrompt
from ace.errors import InputError


class Result(Protocol):
    task: str
    success: bool
    output: str
    error: str | None


def question_of(sample: object) -> str:
    """A task is a string or a `Sample`."""
    question, context = getattr(sample, "question", sample), getattr(sample, "context", "")
    if not isinstance(question, str) or not question.strip():
        raise InputError(f"A task is some text or a Sample, not {type(sample).__name__} {str(sample)[:40]!r}.")
    return f"{context}\n\n{question}" if context else question


def skills_for(ctx: ACEStepContext, task: str) -> SkillPrompt:
    return ctx.skillbook.as_prompt(task) if ctx.skillbook else SkillPrompt()


def executed(ctx: ACEStepContext, result: Result, skills: SkillPrompt) -> ACEStepContext:
    return ctx.replace(trace=result, injected_skill_ids=skills.skill_ids, metadata={**ctx.metadata, "result": result})


def standard_trace(ctx: ACEStepContext, result: Result, steps: Mapping[str, object]) -> dict[str, object]:
    """A run that merely did not fail has no known outcome."""
    return {
        "question": result.task,
        "reasoning": "",
        **steps,
        "answer": result.output,
        "skill_ids": list(ctx.injected_skill_ids),
        "feedback": None if result.success else f"The run failed: {result.error}",
        "ground_truth": getattr(ctx.sample, "ground_truth", None),
        **({} if result.success else {"success": False}),
    }
