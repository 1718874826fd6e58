"""Text that a tool fetched, and that reached the model as if the owner or the user had written it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from ace.traces.model import Event, Said, ToolCall, ToolResult, is_request
from ace.traces.plain import Json, unpacked
from ace.traces.telemetry.span import Span
from ace.traces.telemetry.threads import Thread

_SHORTEST_PAGE = 30  # characters: a shorter text may be in a prompt by chance


def mark_tools_words(turn: list[Event]) -> None:
    """Frameworks send a tool's further content as if the user had said it, right after its result."""
    for at in range(1, len(turn)):
        before, event = turn[at - 1], turn[at]
        if isinstance(before, ToolResult) and isinstance(event, Said) and is_request(event):
            turn[at] = ToolResult(before.name, event.text, "")


def cut_pasted_pages(thread: Thread, work: Sequence[Span]) -> None:
    """What code retrieved and put in a prompt is shown as its result, and not as the owner's or the user's words."""
    asked_for = {event.name for event in thread.turn if isinstance(event, ToolCall)}
    fetches = [span for span in work if span.kind == "tool" and span.name not in asked_for]
    found = {text for span in fetches for text in texts_in(unpacked(span.output)) - texts_in(unpacked(span.input))}
    pages = sorted((text for text in found if len(text) >= _SHORTEST_PAGE), key=lambda text: (-len(text), text))
    for events in (thread.instructions, thread.turn):
        for at, event in enumerate(events):
            # A whole request that code fetched, such as a transcript of speech, is still the request.
            if isinstance(event, Said) and event.speaker != "agent" and not (is_request(event) and event.text in found):
                cut = reduce(lambda text, page: text.replace(page, "[retrieved text]"), pages, event.text)
                events[at] = replace(event, text=cut)


def texts_in(value: Json) -> set[str]:
    if isinstance(value, dict | list):
        return {text for item in (value.values() if isinstance(value, dict) else value) for text in texts_in(item)}
    return {value.strip()} if isinstance(value, str) else set()
