"""One turn of a conversation as a `Trace`, with the turn before it in brief. Adapters and readers all cut here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from ace.traces.formats.chat import chat_events
from ace.traces.formats.standard import standardised
from ace.traces.formats.stored import events_from
from ace.traces.model import (
    Event,
    Other,
    Rank,
    Said,
    Thought,
    ToolCall,
    ToolResult,
    Trace,
    is_request,
    requests_in,
    stored_events,
)
from ace.traces.plain import Json, as_text, to_plain
from ace.traces.redaction.injected import remove_blocks

_STEPS_KEPT = 12
_SPEECH_CHARS = 1_200
_STEP_CHARS = 300


def turn_of(messages: Sequence[object], *, earlier: Sequence[object] | None = None) -> Trace:
    """The last turn of a conversation, without the provider's bookkeeping. The messages can have any known shape.

    The turn begins with the user's last message. If `earlier` is given and `messages` has a request, it is `messages`.
    """
    before = [] if earlier is None else spoken_events(to_plain(earlier))
    events = spoken_events(to_plain(messages))
    if earlier is None or not requests_in(events):
        return turn_at(last_turn_start([*before, *events]), [*before, *events])
    return turn_at(len(before), [*before, *events])


def spoken_events(messages: Json) -> list[Event]:
    """What was said and done, with nothing else that the messages carry."""
    standard = standardised(messages)
    return [
        replace(event, extra=None) if isinstance(event, ToolCall | ToolResult) and event.extra else event
        for event in chat_events(standard if isinstance(standard, list) else [standard])
        if not isinstance(event, Other) or (event.rank is not Rank.BULK and event.speaker != "owner")
    ]


def last_turn_start(events: Sequence[Event]) -> int:
    start = next((at for at in reversed(range(len(events))) if is_request(events[at])), 0)
    while start and _opens_a_turn(events[start - 1]):
        start -= 1
    return start


def turn_at(start: int, events: Sequence[Event]) -> Trace:
    """The turn that is `events[start:]`. Its instructions are those that open the conversation, and the turn."""
    before, own = events[:start], events[start:]
    given = map(_text, [*takewhile(is_instruction, before), *takewhile(is_instruction, own)])
    instructions = {_without_skills(text): text.strip() for text in given}
    kept = [event for event in own if not (is_instruction(event) and _without_skills(_text(event)) in instructions)]
    ending = takewhile(lambda event: isinstance(event, Said) and event.speaker == "agent", reversed(kept))
    return Trace(
        next(iter(requests_in(kept)), ""),
        "\n".join(map(_text, reversed(list(ending)))),
        _renumbered(kept),
        instructions="\n\n".join(instructions.values()),
        previous_turn=_last_steps(before),
    )


def previous_turn_in(stored: Json) -> tuple[Event, ...]:
    """From stored events, or from chat messages."""
    try:
        return events_from(stored or ())
    except (ValueError, KeyError, TypeError):
        return _last_steps(spoken_events(stored))


def in_brief(events: Sequence[Event]) -> list[Json]:
    """The last turn of `events`, to store as a previous one. Redact them first, since a cut can hide a secret."""
    return stored_events(map(_shortened, _last_steps(events)))


def _last_steps(events: Sequence[Event]) -> tuple[Event, ...]:
    turn = [each for each in events[last_turn_start(events) :] if not (is_instruction(each) or each.is_example)]
    steps = [event for event in turn if not isinstance(event, Thought | Other) and event.speaker != "host"]
    if not requests_in(steps):  # a greeting that no request led to
        return _renumbered(steps[-1:])
    return _renumbered([*steps[:1], *steps[1:][-_STEPS_KEPT:]])


def _shortened(event: Event) -> Event:
    if isinstance(event, ToolCall):
        text = as_text(event.arguments)
        return replace(event, extra=None, arguments=_ends(text, _STEP_CHARS) if text else None)
    if isinstance(event, ToolResult):
        return replace(event, extra=None, text=_ends(event.text, _STEP_CHARS))
    return replace(event, text=_ends(event.text, _SPEECH_CHARS))


def _ends(text: str, limit: int) -> str:
    return text if len(text) <= limit + 3 else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def _without_skills(text: str) -> str:
    return remove_blocks(text, []).strip()


def _renumbered(events: Iterable[Event]) -> tuple[Event, ...]:
    """A call's id only pairs it with its result, which gets the call's name if it has none."""
    numbers, names = {"": ""}, {"": ""}
    kept: list[Event] = []
    for event in events:
        if isinstance(event, ToolCall | ToolResult):
            name = names[event.call_id] = event.name or names.get(event.call_id, "")
            event = replace(event, name=name, call_id=numbers.setdefault(event.call_id, str(len(numbers))))
        kept.append(event)
    return tuple(kept)


def _text(event: Event) -> str:
    return "" if isinstance(event, ToolCall) else event.text


def is_instruction(event: Event) -> bool:
    return isinstance(event, Said) and event.speaker == "owner"


def _opens_a_turn(event: Event) -> bool:
    return isinstance(event, Said | Other) and event.speaker in ("user", "host", "owner")
