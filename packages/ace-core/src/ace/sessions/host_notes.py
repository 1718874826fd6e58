"""Telling the user's words from the notes that a host program, an editor or another agent puts in a user message."""

import re

# A host's tags have compound names, such as `ide_selection`. Those of HTML and of people's prompts seldom do.
_NAME = r"[A-Za-z][A-Za-z0-9]{0,40}[-_][\w-]{1,60}"
_FENCE_OR_OPENING = re.compile(
    rf"^[ \t]*```.*?(?:```|\Z)|(?P<margin>^[ \t]*)?<(?P<name>{_NAME})(?:\s[^<>]*)?>", re.DOTALL | re.MULTILINE
)
_CLOSING = re.compile(rf"</({_NAME})>")


def split_notes(text: str) -> tuple[str, str]:
    """The host's notes, and the user's words. A note is an element that begins a line or ends the text."""
    text = text.strip()
    last_closing = {tag[1]: tag.start() for tag in _CLOSING.finditer(text)}
    notes: list[str] = []
    words: list[str] = []
    taken = position = 0
    while found := _FENCE_OR_OPENING.search(text, position):
        position = found.end()
        if last_closing.get(found["name"], -1) < position:
            continue
        closing = f"</{found['name']}>"
        position = text.index(closing, position) + len(closing)
        if found["margin"] is not None or position == len(text) or found.start() == taken:
            words.append(text[taken : found.start()])
            if inside := text[found.end() : position - len(closing)].strip():
                notes.append(inside if found["name"] == "system-reminder" else text[found.start() : position].strip())
            taken = position
    return "\n".join(notes), "".join([*words, text[taken:]]).strip()


def as_note(text: str) -> str:
    """`text`, marked so that ACE reads it as the host's in a user message."""
    return f"<system-reminder>{text.replace('</system-reminder>', ' ')}</system-reminder>"
