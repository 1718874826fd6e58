"""Logfire's feedback, and the spans of its own instrumentation of a provider's client."""

from ace.traces.formats.messages import Fields
from ace.traces.plain import as_text
from ace.traces.telemetry.span import Piece, Score, Span, name_of


def from_attributes(span: Span, attributes: Fields) -> Piece | None:
    if attributes.get("logfire.span_type") == "pending_span":  # an early copy of a span that has begun
        return span._replace(kind="part", id="")
    if name := name_of(attributes.get("logfire.feedback.name")):
        comment = as_text(attributes.get("logfire.feedback.comment"))
        return Score(name, attributes.get(name), comment=comment, trace=span.trace, span=span.parent, time=span.start)
    has_reply = "response_data" in attributes or "gen_ai.output.messages" in attributes or "events" in attributes
    if "request_data" in attributes and not has_reply and span.error is None:
        return span._replace(kind="guard")  # a stream's start. A later record has the whole call
    if "response_data" in attributes and "gen_ai.input.messages" not in attributes:
        return span._replace(kind="model", input=attributes.get("request_data"), output=attributes["response_data"])
    return None
