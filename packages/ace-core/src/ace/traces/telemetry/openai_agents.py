"""The traces and spans of the OpenAI Agents SDK."""

from ace.traces.formats.messages import Fields
from ace.traces.plain import as_text
from ace.traces.telemetry.span import Kind, Piece, fields_of, name_of, span_of

_KINDS: dict[str, Kind] = {"generation": "model", "response": "model", "function": "tool", "guardrail": "guard"}
_CAPTURE = (
    "The SDK exports no text of the Responses API, nor any without `trace_include_sensitive_data`. "
    "Use Chat Completions, OpenInference's instrumentation, or the ace-openai-agents package."
)


def read(row: Fields) -> list[Piece] | None:
    if row.get("object") == "trace" and "id" in row:
        user = name_of(fields_of(row.get("metadata")).get("user_id"))
        trace = span_of(row["id"], None, None, None)
        return [trace._replace(kind="trace", conversation=name_of(row.get("group_id")), user=user)]
    if row.get("object") != "trace.span":
        return None
    data, error = fields_of(row.get("span_data")), fields_of(row.get("error"))
    span = span_of(row.get("trace_id"), row.get("id"), row.get("parent_id"), row.get("started_at"))._replace(
        kind=_KINDS.get(as_text(data.get("type")), "step"),
        name=name_of(data.get("name")),
        input=data.get("input"),
        output=data.get("output"),
        error=as_text(fields_of(error.get("data")).get("error") or error.get("message")) if error else None,
        capture=_CAPTURE,
    )
    return [span]
