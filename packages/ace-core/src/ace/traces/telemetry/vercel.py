"""The attributes that Vercel's AI SDK writes."""

from ace.traces.formats.messages import Fields
from ace.traces.plain import as_text
from ace.traces.telemetry.span import Span, first, items_of, name_of

_CAPTURE = "Set `recordInputs` and `recordOutputs` in `experimental_telemetry`."


def from_attributes(span: Span, attributes: Fields) -> Span | None:
    operation = as_text(attributes.get("ai.operationId"))
    if operation == "ai.toolCall":
        return span._replace(
            kind="tool",
            name=name_of(attributes.get("ai.toolCall.name")),
            call_id=name_of(attributes.get("ai.toolCall.id")),
            input=first(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            output=first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        )
    if not operation.startswith(("ai.generate", "ai.stream")):
        return None
    text = first(attributes, "ai.response.text", "ai.response.object")
    return span._replace(
        kind="model" if operation.endswith((".doGenerate", ".doStream")) else "step",
        input=first(attributes, "ai.prompt.messages", "ai.prompt"),
        output={"role": "assistant", "content": text, "tool_calls": items_of(attributes.get("ai.response.toolCalls"))},
        conversation=span.conversation or name_of(attributes.get("ai.telemetry.metadata.sessionId")),
        user=span.user or name_of(attributes.get("ai.telemetry.metadata.userId")),
        capture=_CAPTURE,
    )
