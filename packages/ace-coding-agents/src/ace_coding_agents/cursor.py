"""Cursor's agent transcripts: JSON Lines of a `role` and a `message`, with no ids and no results of tools."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ace.sessions import Record, Session, as_note, fields_of, file_traces, items_of, key_of, records
from ace_coding_agents.common import oldest_first, passed_over, text_of

_QUERY = re.compile(r"^[ \t]*<user_query>(.*)</user_query>", re.DOTALL | re.MULTILINE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def recognises(first: list[Record]) -> bool:
    """Other logs have this envelope too, so it takes one of Cursor's own marks."""
    messages = [
        each for each in first if each.keys() == {"role", "message"} and "content" in fields_of(each["message"])
    ]
    has_query = any(_QUERY.search(text_of(each["message"]["content"])) for each in messages if each["role"] == "user")
    return has_query or (bool(messages) and any(each.get("type") == "turn_ended" for each in first))


def traces(path: Path) -> Iterable[object]:
    if path.parent.name == "subagents":
        return passed_over(path)
    named = _UUID.match(path.name)
    opening = (str(item[1]) for item in islice(records(path), 2) if isinstance(item, tuple))
    return file_traces(_Session("cursor", named[0] if named else key_of(*opening)).read(records(path)), path)


def sessions(roots: list[Path]) -> list[Iterable[object]]:
    """A transcript does not name its folder, and `app-old` is spelled like `app/old`, so subfolders are left out."""
    names = set(map(_slug, map(str, roots)))
    folders = [
        each / "agent-transcripts" for each in Path.home().glob(".cursor/projects/*") if _slug(each.name) in names
    ]
    found = (path for folder in folders for pattern in ("*.jsonl", "*/*.jsonl") for path in folder.glob(pattern))
    return list(map(traces, oldest_first(found)))


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))


class _Session(Session):
    def add(self, record: Record) -> None:
        content = fields_of(record.get("message")).get("content")
        if record.get("role") == "user":
            self._add_user(text_of(content))
        elif record.get("role") == "assistant":
            turn = self.acting()
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else items_of(content):
                if block.get("type") == "tool_use":
                    turn.call(len(turn.tools), block.get("name"), block.get("input"))
                elif block.get("type") == "text":  # Cursor leaves this word in place of the model's thoughts
                    turn.say(text_of([block]).removesuffix("[REDACTED]").strip())
        elif record.get("type") == "turn_ended" and self.turn:
            self.turn.is_over = True
            if record.get("status") == "aborted" or "User aborted" in str(record.get("error")):
                self.turn.interrupt()

    def _add_user(self, text: str) -> None:
        """Whatever surrounds the query is Cursor's."""
        query = _QUERY.search(text)
        parts = [as_note(text[: query.start()] + text[query.end() :]), query[1]] if query else [text]
        self.hear(key_of(self.id, self.turn.id if self.turn else "", text), *parts)
