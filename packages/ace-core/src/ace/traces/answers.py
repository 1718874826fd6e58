"""What a run's right answer and its failed calls show, as far as code can tell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ace.traces.model import ToolCall, ToolResult, Trace
from ace.traces.plain import as_text, decoded

_FIGURE = re.compile(r"[-+]?[^\w\s]?\d[\d,]*(?:\.\d+)? ?%?")
_ARITHMETIC = re.compile(r"\d\)? ?[+*/=\u00d7] ?[($]?\d|\d - [($]?\d")
_FACTORS = (100, 0.01, 1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9, -1)
_ROUNDING = 0.005  # figures are mostly given to two places


def computed_figure(run: Trace) -> str | None:
    """The ground truth, if it is a number worked out from the request's: no other task will have that answer.

    A whole number may as well be a label, such as an account's, unless the agent did arithmetic.
    """
    truth = (run.ground_truth or "").strip()
    if not _FIGURE.fullmatch(truth) or len(_numbers(run.task)) < 2:
        return None
    return truth if not truth.isdigit() or _ARITHMETIC.search(f"{run.reasoning} {run.answer}") else None


@dataclass(frozen=True)
class Recovery:
    """A call that failed, and the next call to that tool, which had other arguments and worked."""

    tool: str
    refused: str
    error: str
    accepted: str


def calls_of(run: Trace) -> Iterator[tuple[ToolCall, ToolResult]]:
    """Each call that has a result, with that result."""
    open_calls: dict[str, ToolCall] = {}
    for event in run.events:
        if isinstance(event, ToolCall) and not event.is_example:
            open_calls[event.call_id] = event
        elif isinstance(event, ToolResult) and (call := open_calls.pop(event.call_id, None)):
            yield call, event


def recoveries(run: Trace) -> Iterator[Recovery]:
    last: dict[str, tuple[ToolCall, ToolResult]] = {}
    for call, result in calls_of(run):
        before, outcome = last.get(call.name, (call, result))
        if outcome.failed and not result.failed and arguments_of(before) != arguments_of(call):
            yield Recovery(call.name, arguments_of(before), outcome.text.strip(), arguments_of(call))
        last[call.name] = call, result


def arguments_of(call: ToolCall) -> str:
    """As JSON, or the value alone if there is only one."""
    given = decoded(call.arguments) if isinstance(call.arguments, str) else call.arguments
    return as_text(next(iter(given.values())) if isinstance(given, dict) and len(given) == 1 else given)


def missing_factor(run: Trace) -> float | None:
    """The power of ten, or -1, by which the agent's figure differs from the right one, if that is all its fault."""
    if not (figure := computed_figure(run)) or not (right := _numbers(figure)[0]):
        return None
    slack = 0.5 * 10 ** -len(figure.rstrip("% ").partition(".")[2])
    is_bare = _FIGURE.fullmatch(run.answer.strip())  # otherwise only its judge can say what it comes to
    for given in _numbers(run.answer if is_bare else run.feedback or ""):
        for factor in _FACTORS if given and given != right else ():
            if abs(given * factor - right) <= min(slack + _ROUNDING * abs(factor), abs(right) / 10):
                return factor
    return None


def _numbers(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)]
