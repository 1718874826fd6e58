"""A run as a case: its request and the right answer or action, in brief and with no model call."""

from collections.abc import Iterator
from dataclasses import replace

from ace.identity import InsightSource
from ace.related import Run
from ace.skillbook.cases import Case, case_id
from ace.skillbook.words import terms
from ace.text import printable
from ace.traces import Trace
from ace.traces.answers import arguments_of, calls_of, computed_figure
from ace.traces.customers import CustomerDetails
from ace.traces.plain import REDACTED
from ace.traces.redaction.personal import without_contacts

_REQUEST_CHARS = 600
_ANSWER_CHARS = 500
_WORKING_CHARS = 240
_BARE_ANSWER_WORDS = 3


def case_from(run: Run, source: InsightSource) -> Case | None:
    """None for a conversation, or unless the right answer is known, short, and nobody's personal data."""
    trace = run.trace
    answer = _right_answer(trace).strip()
    is_conversation = len(trace.requests) > 1 or trace.previous_turn
    if not answer or len(answer) > _ANSWER_CHARS or not trace.task.strip() or is_conversation:
        return None
    # Whoever may teach skills, a case shows these words to everybody.
    customers = CustomerDetails([trace], strict=True)
    has_contact = without_contacts(answer) != answer and ("@" in answer or not computed_figure(trace))
    if has_contact or REDACTED in answer or customers.masked(answer) != answer:
        return None
    request = " ".join(printable(customers.masked(trace.task)).split())
    if len(request) > _REQUEST_CHARS:  # what sets it apart may be at either end
        request = f"{request[: _REQUEST_CHARS // 2]} … {request[-_REQUEST_CHARS // 2 :]}"
    return Case(case_id(trace.task, trace.context), request, printable(answer), trace.context, source)


def _right_answer(trace: Trace) -> str:
    if trace.ground_truth and not computed_figure(trace):
        return trace.ground_truth
    if not trace.success:
        return ""
    if calls := list(_calls_that_worked(trace)):
        return ", then ".join(calls)
    if not trace.ground_truth:  # a longer reply may well be about this user
        return trace.answer if len(trace.answer.split()) <= _BARE_ANSWER_WORDS else ""
    # A figure shows nothing without its working.
    if 0 < len(working := " ".join(trace.reasoning.split())) <= _WORKING_CHARS:
        return f"{working.rstrip('.')}. Answer: {trace.answer}"
    return "" if computed_figure(replace(trace, ground_truth=trace.answer)) else trace.answer


def _calls_that_worked(trace: Trace) -> Iterator[str]:
    """Without the arguments that were looked up, which are this user's data."""
    asked = terms(trace.task).keys()
    looked_up: set[str] = set()
    for call, result in calls_of(trace):
        if not result.failed:
            arguments = arguments_of(call)
            yield f"{call.name}({arguments if looked_up.isdisjoint(terms(arguments)) else '…'})"
            looked_up |= terms(result.text).keys() - asked
