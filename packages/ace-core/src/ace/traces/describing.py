"""The standard fields of a trace of any shape."""

from collections.abc import Iterable
from dataclasses import dataclass

from ace.traces.messages import Fields, conversations, is_example, role_of, spoken_text
from ace.traces.plain import Json, as_text

TASK_KEYS = ("task", "query", "prompt", "input", "instruction", "goal")


@dataclass(frozen=True)
class TraceFields:
    question: str = ""
    answer: str = ""
    reasoning: str = ""
    feedback: str | None = None
    ground_truth: str | None = None


def describe(trace: Json) -> TraceFields:
    """The standard dict's fields; a conversation gives its first user message and its last assistant text."""
    fields = trace if isinstance(trace, dict) else {}
    answer = as_text(fields.get("answer")) or _first_said("assistant", reversed(_messages(trace)))
    return TraceFields(
        question=question_of(trace),
        answer=answer or _first_string(fields, ("output", "response", "result")),
        reasoning=as_text(fields.get("reasoning")),
        feedback=as_text(fields.get("feedback")) or None,
        ground_truth=as_text(fields.get("ground_truth")) or None,
    )


def question_of(trace: Json) -> str:
    fields = trace if isinstance(trace, dict) else {}
    return as_text(fields.get("question")) or _first_said("user", _messages(trace)) or _first_string(fields, TASK_KEYS)


def _messages(trace: Json) -> list[Fields]:
    return [message for conversation in conversations(trace) for message in conversation]


def _first_said(role: str, messages: Iterable[Fields]) -> str:
    texts = (spoken_text(message) for message in messages if role_of(message) == role and not is_example(message))
    return next(filter(None, texts), "")


def _first_string(fields: Fields, keys: Iterable[str]) -> str:
    return next((value for key in keys if isinstance(value := fields.get(key), str) and value), "")
