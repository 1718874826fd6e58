"""What a stand-in model is asked and what it answers, whatever the wire format."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ace.text import count_tokens

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool. Arguments given as a string are sent as they are, so they can be broken JSON."""

    name: str
    arguments: Json | str = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, arguments: Json | str | None) -> "ToolCall":
        """A call whose arguments are a dict, unless they are no JSON object."""
        if not isinstance(arguments, str):
            return cls(name, arguments or {})
        try:
            value = json.loads(arguments)
        except ValueError:
            value = None
        return cls(name, value if isinstance(value, dict) else arguments)

    @property
    def arguments_json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class Message:
    """One turn. Each tool result is a message of its own."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()


@dataclass(frozen=True)
class Request:
    """A request to a model. `api` is "chat", "responses", "anthropic" or "scripted"; header names are lower case."""

    api: str = "scripted"
    model: str = ""
    system: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Json] = field(default_factory=dict)
    output_schema: Json | None = None
    headers: dict[str, str] = field(default_factory=dict)
    path: str = ""
    body: Json = field(default_factory=dict, repr=False)
    tool_descriptions: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def text(self) -> str:
        """The system text and that of every message."""
        return "\n\n".join(filter(None, [self.system, *(message.text for message in self.messages)]))

    @cached_property
    def input_tokens(self) -> int:
        """An estimate over all that a provider bills: text, earlier tool calls, tool definitions and the schema."""
        parts = [self.text, *(_call_text(message.tool_calls) for message in self.messages)]
        for name, schema in self.tools.items():
            parts += [name, self.tool_descriptions.get(name, ""), json.dumps(schema)]
        if self.output_schema is not None:
            parts.append(json.dumps(self.output_schema))
        return count_tokens("".join(parts))


@dataclass(frozen=True)
class Reply:
    """An answer, after `delay` seconds. Any `status` but 200 is an HTTP error whose message is `text`."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    cut_off: bool = False
    delay: float = 0.0

    @property
    def output_tokens(self) -> int:
        return count_tokens(self.text + _call_text(self.tool_calls)) if self.status == 200 else 0


Responder = Callable[[Request], Reply | str]


def as_reply(answer: Reply | str) -> Reply:
    return Reply(answer) if isinstance(answer, str) else answer


def _call_text(calls: Sequence[ToolCall]) -> str:
    return "".join(call.name + call.arguments_json for call in calls)
