"""Reading, redacting and rendering the runs that ACE learns from."""

from ace.traces.field_rules import FieldRules
from ace.traces.files.reading import read_traces
from ace.traces.model import Event, Other, Said, Speaker, Thought, ToolCall, ToolResult, Trace
from ace.traces.parsing import TraceFields, describe, parse
from ace.traces.plain import MAX_TRACE_DEPTH, MAX_TRACE_SIZE, Json, to_plain
from ace.traces.preparing import PreparedTrace, declared_identity, identify, prepare
from ace.traces.problems import ReadProblem
from ace.traces.redaction.injected import remove_blocks
from ace.traces.redaction.redaction import Redactor, redact
from ace.traces.redaction.scanner import warm_up, warm_up_later
from ace.traces.rendering.rendering import render, steps
from ace.traces.turns import turn_of

__all__ = [
    "MAX_TRACE_DEPTH",
    "MAX_TRACE_SIZE",
    "Event",
    "FieldRules",
    "Json",
    "Other",
    "PreparedTrace",
    "ReadProblem",
    "Redactor",
    "Said",
    "Speaker",
    "Thought",
    "ToolCall",
    "ToolResult",
    "Trace",
    "TraceFields",
    "declared_identity",
    "describe",
    "identify",
    "parse",
    "prepare",
    "read_traces",
    "redact",
    "remove_blocks",
    "render",
    "steps",
    "to_plain",
    "turn_of",
    "warm_up",
    "warm_up_later",
]
