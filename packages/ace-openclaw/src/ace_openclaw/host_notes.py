"""Telling a person's words from what OpenClaw and its plugins put around them in a user message."""

import re
from collections import defaultdict

_INTERNAL = re.compile(r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)", re.DOTALL)
# A header line, then its fenced JSON or else its paragraph. In a group these quote other people.
_WRAPPER = re.compile(
    r"^[^\n]{0,200}(?:⟦openclaw:ctx⟧|\(untrusted[^)\n]{0,40}\):)[ \t\r]*\n(?:```.*?(?:\n```|\Z)|.*?(?:\n\r?\n|\Z))",
    re.DOTALL | re.MULTILINE,
)
_SENDER = re.compile(r'"sender(?:_id)?":\s*(?:\{\s*"id":\s*)?"?([^",}\n]+)')
_TAG = re.compile(r"<(?P<closes>/)?(?P<name>[A-Za-z][\w:-]{0,80})(?:\s[^<>]*)?>")
# Events that were queued for the agent, such as a command that finished: a paragraph that begins with a time.
_EVENTS = re.compile(r"System(?: \(\w+\))?: \[.*?(?:\n\r?\n|\Z)", re.DOTALL)
_SPACE = re.compile(r"\s*")


def has_wrapper(text: str) -> bool:
    return _WRAPPER.search(text) is not None


def sender_in(text: str) -> str:
    """The sender's id in the first wrapper. A later one may have been typed by the sender, or quote another."""
    wrapper = _WRAPPER.search(text)
    sender = _SENDER.search(wrapper[0]) if wrapper else None
    return sender[1] if sender else ""


def split_notes(text: str) -> tuple[str, str]:
    """The notes of OpenClaw and its plugins, and the sender's words. Wrappers quote other people, and are dropped."""
    outer, text = _split_ends(_INTERNAL.sub("", text))
    before, *after = _WRAPPER.split(text)
    if not (words := "".join(after).strip()):
        before, words = "", before
    # A wrapper comes right before the sender's words, so what precedes it is a plugin's, with or without tags.
    inner, words = _split_ends(words)
    return "\n".join(filter(None, [outer, before.strip(), inner])), words


def _split_ends(text: str) -> tuple[str, str]:
    """The events and elements at the start of the text and the elements on its last lines, and what lies between."""
    text = text.strip()
    end_of = _elements(text)
    start = 0
    while end := (events.end() if (events := _EVENTS.match(text, start)) else end_of.get(start)):
        start = _after_space(text, end)
    stop = len(text)
    for opening, end in sorted(end_of.items(), reverse=True):
        if opening > start and text[opening - 1] == "\n" and end <= stop == _after_space(text, end):
            stop = opening
    return "\n".join(filter(None, [text[:start].strip(), text[stop:]])), text[start:stop].strip()


def _elements(text: str) -> dict[int, int]:
    """Where each element ends, by its start. A recalled message can hold an element of the name that encloses it."""
    open_at: defaultdict[str, list[int]] = defaultdict(list)
    end_of = {}
    for tag in _TAG.finditer(text):
        if not tag["closes"]:
            open_at[tag["name"]].append(tag.start())
        elif open_at[tag["name"]]:
            end_of[open_at[tag["name"]].pop()] = tag.end()
    return end_of


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None
    return space.end()
