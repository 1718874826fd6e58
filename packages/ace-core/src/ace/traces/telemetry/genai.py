"""OpenTelemetry's conventions for generative AI, which pydantic-ai and many others write."""

from collections.abc import Iterator

from ace.traces.formats.messages import Fields
from ace.traces.plain import as_text
from ace.traces.telemetry.span import Kind, Piece, Score, Span, first, name_of

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), "model"),
    "invoke_agent": "agent",
    "invoke_workflow": "step",
    "execute_tool": "tool",
}
_CAPTURE = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, "
    "or for pydantic-ai `include_content=True` in its InstrumentationSettings."
)


def from_attributes(span: Span, attributes: Fields) -> Span | None:
    kind = _KINDS.get(as_text(attributes.get("gen_ai.operation.name")))
    if kind == "tool" or (kind is None and "gen_ai.tool.name" in attributes):
        return span._replace(
            kind="tool",
            name=name_of(attributes.get("gen_ai.tool.name")) or span.name,
            call_id=name_of(attributes.get("gen_ai.tool.call.id")),
            input=first(attributes, "gen_ai.tool.call.arguments", "tool_arguments"),
            output=first(attributes, "gen_ai.tool.call.result", "tool_response"),
        )
    if kind is None and "agent_name" not in attributes:  # as in pydantic-ai's older formats
        return None
    return span._replace(
        kind=kind or "agent",
        input=first(attributes, "gen_ai.input.messages", "pydantic_ai.all_messages", "events", "all_messages_events"),
        output=first(attributes, "gen_ai.output.messages", "final_result"),
        instructions=attributes.get("gen_ai.system_instructions"),
        capture=_CAPTURE,
    )


def from_event(span: Span, name: str, fields: Fields) -> Iterator[Piece]:
    """An event or a log record of `span`: a score, or messages that were kept out of its attributes."""
    part = Span(span.trace, "", span.id, span.start, "part")
    if name == "gen_ai.evaluation.result":
        yield Score(
            name_of(fields.get("gen_ai.evaluation.name")),
            fields.get("gen_ai.evaluation.score.value"),
            name_of(fields.get("gen_ai.evaluation.score.label")),
            as_text(fields.get("gen_ai.evaluation.explanation")),
            trace=span.trace,
            span=span.id,
            time=span.start,
        )
    elif name == "gen_ai.client.inference.operation.details":
        messages = (fields.get(f"gen_ai.{key}") for key in ("input.messages", "output.messages", "system_instructions"))
        yield part._replace(input=next(messages), output=next(messages), instructions=next(messages))
    elif name == "gen_ai.choice":
        yield part._replace(output=fields.get("message"))
    elif name.startswith("gen_ai.") and name.endswith(".message"):
        yield part._replace(input={"role": name.split(".")[1], **fields})
