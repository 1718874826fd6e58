"""A run as a case: its request and the right answer or action, in brief and with no model call."""

from dataclasses import replace

from ace.identity import InsightSource
from ace.related import Run
from ace.skillbook.cases import Case, case_id
from ace.text import clip, printable
from ace.traces import Trace
from ace.traces.answers import arguments_of, calls_of, computed_figure
from ace.traces.customers import CustomerDetails
from ace.traces.plain import REDACTED
from ace.traces.redaction.personal import without_contacts

_REQUEST_CHARS = 600
_ANSWER_CHARS = 500
_WORKING_CHARS = 240


def case_from(run: Run, source: InsightSource) -> Case | None:
    """None for a conversation, or unless the right answer is known, short, and nobody's personal data."""
    trace = run.trace
    answer = _right_answer(trace).strip()
    if not answer or len(answer) > _ANSWER_CHARS or not trace.task.strip() or len(trace.requests) > 1:
        return None
    # Whoever may teach skills, a case shows these words to everybody.
    customers = CustomerDetails([trace], trusted=False)
    has_contact = without_contacts(answer) != answer and ("@" in answer or not computed_figure(trace))
    if has_contact or REDACTED in answer or customers.masked(answer) != answer:
        return None
    request = printable(clip(customers.masked(trace.task), _REQUEST_CHARS))
    return Case(case_id(trace.task), request, printable(answer), trace.context, source)


def _right_answer(trace: Trace) -> str:
    if trace.ground_truth and not computed_figure(trace):
        return trace.ground_truth
    if not trace.success:
        return ""
    if calls := [f"{call.name}({arguments_of(call)})" for call, result in calls_of(trace) if not result.failed]:
        return ", then ".join(calls)
    if not trace.ground_truth:
        return trace.answer
    # A figure shows nothing without its working.
    if 0 < len(working := " ".join(trace.reasoning.split())) <= _WORKING_CHARS:
        return f"{working.rstrip('.')}. Answer: {trace.answer}"
    return "" if computed_figure(replace(trace, ground_truth=trace.answer)) else trace.answer
