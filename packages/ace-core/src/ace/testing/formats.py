"""What the wire formats of the loopback server share."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Protocol

from ace.testing.wire import Json, Reply, Request


class WireFormat(Protocol):
    """A provider's API. Each is a module."""

    def parse(self, body: Json) -> Request: ...

    def render(self, request: Request, reply: Reply) -> Json: ...

    def stream(self, request: Request, reply: Reply) -> Iterator[str]: ...

    def error(self, status: int, message: str) -> Json: ...


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:24]


def text_of(content: str | list[Json] | None) -> str:
    """The text of a content field, which every API gives as a string or as blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


def pieces(text: str, size: int = 64) -> list[str]:
    """`text` as the deltas of a stream."""
    return [text[start : start + size] for start in range(0, len(text), size)]


def schemas(tools: Iterable[Json], key: str) -> dict[str, Json]:
    return {tool["name"]: tool.get(key) or {} for tool in tools if "name" in tool}


def descriptions(tools: Iterable[Json]) -> dict[str, str]:
    return {tool["name"]: tool.get("description") or "" for tool in tools if "name" in tool}
