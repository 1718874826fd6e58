"""A conversation as pieces, with each tool call followed by its result."""

import json

from ace.text import storable
from ace.traces import messages as chat
from ace.traces.failures import holds_failure, reports_failure
from ace.traces.messages import Fields
from ace.traces.pieces import Piece, Rank, compact
from ace.traces.plain import Json, as_text, is_empty

_RANKS = {"system": Rank.SYSTEM, "user": Rank.USER}
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_call_ids", "tool_use_id", "toolCallId", "id")
_PLUMBING = frozenset({*_CALL_ID_KEYS, "signature", "encrypted_content", "cache_control"})
_ARGUMENT_KEYS = ("arguments", "input", "args", "action")
_NAME_KEYS = ("name", "toolName")
_STRUCTURE = frozenset(
    {*chat.ROLE_KEYS, *chat.CONTENT_KEYS, *_PLUMBING, *_NAME_KEYS}
    | {"tool_calls", "function_call", "output", "result", "status", "is_error", "isError"}
)


def chat_pieces(messages: list[Json]) -> list[Piece]:
    reader = _Reader(messages)
    for message in messages:
        reader.add_message(message)
    return [piece for group in reader.groups for piece in group]


class _Reader:
    def __init__(self, messages: list[Json]) -> None:
        self.groups: list[list[Piece]] = []
        self._calls: dict[str, tuple[str, int]] = {}  # The latest call of an id: real logs reuse them.
        self._last_speech = -1
        self._in_example = False
        self._shared = _shared_fields(messages)
        for role, fields in self._shared.items():
            if fields:
                self._add(f"every {role} message", compact(fields), Rank.BULK)

    def add_message(self, message: Json) -> None:
        if not isinstance(message, dict):
            self._add("item", compact(message), Rank.OUTPUT)
            return
        self._in_example = chat.is_example(message)
        shared = self._shared.get(chat.role_of(message) or "", {})
        fields = {key: value for key, value in message.items() if key not in shared}
        key = chat.role_key(fields) or "role"
        role = chat.role_of(fields) or as_text(fields.get(key))
        if not role:
            self._add_block("assistant", fields)
            return
        fields.pop(key, None)
        if role == "tool":
            self._add_result(fields)
            return
        if chat.type_of(fields) == "message":
            del fields["type"]
        first = len(self.groups)
        content = fields.pop(chat.content_key(fields) or "", None)
        for block in content if isinstance(content, list) else [content]:
            self._add_block(role, block)
        for key in ("tool_calls", "function_call"):
            calls = fields.pop(key, None)
            for call in calls if isinstance(calls, list) else [calls]:
                if not isinstance(call, dict):
                    self._add(key, compact(call), Rank.ACTION)
                elif not call.get("id") or self._calls.get(as_text(call["id"]), ("", -1))[1] < first:
                    self._add_call(dict(call))  # LangChain lists Anthropic's calls in the content as well.
        self._add_rest(role, fields, "\n".join(piece.text for group in self.groups[first:] for piece in group))

    def _add_block(self, role: str, block: Json) -> None:
        if not isinstance(block, dict):
            self._speak(role, compact(block))
            return
        fields = dict(block)
        kind = chat.type_of(fields)
        if chat.is_call(fields):
            self._add_call(fields)
        elif chat.is_result(fields):
            self._add_result(fields)
        elif kind in ("thinking", "reasoning"):
            del fields["type"]
            thoughts = [_flatten(fields.pop(key, None)) for key in (kind, "summary", "content", "text")]
            self._add("thinking", "\n".join(filter(None, thoughts)), Rank.OUTPUT)
            self._add_rest("thinking", fields, "")
        elif kind in ("", *chat.TEXT_TYPES) and isinstance(text := fields.get("text"), str):
            self._speak(role, text)
            self._add_rest(role, {key: fields[key] for key in fields if key not in ("type", "text")}, text)
        else:
            self._add(role, compact(fields), Rank.OUTPUT, error=holds_failure(fields))

    def _speak(self, role: str, text: str) -> None:
        # Agents without tool calling get their tools' output as user messages.
        failed = role == "user" and self._last_speech >= 0 and reports_failure(text)
        is_note = role == "user" and not chat.spoken_text({"content": text})
        rank = Rank.SYSTEM if is_note else _RANKS.get(role, Rank.SPEECH)
        self._add(role, text, rank, error=failed and self.groups[self._last_speech][0].rank is Rank.SPEECH)
        if text.strip():
            self._last_speech = len(self.groups) - 1

    def _add_call(self, fields: Fields) -> None:
        kind = as_text(fields.pop("type", None))
        if isinstance(function := fields.get("function"), dict):
            fields = {key: value for key, value in fields.items() if key != "function"} | function
        name = as_text(_take(fields, _NAME_KEYS)) or kind
        arguments = _arguments(_take(fields, _ARGUMENT_KEYS))
        self._calls[_call_id(fields)] = (name, len(self.groups))
        self._add(f"call {name}", arguments or "{}", Rank.ACTION)
        self._add_rest(f"call {name}", fields, arguments, self.groups[-1])

    def _add_result(self, fields: Fields) -> None:
        called, index = self._calls.get(_call_id(fields), ("", -1))
        name = as_text(_take(fields, _NAME_KEYS)) or called
        content = _take(fields, ("content", "output", "result", *chat.CONTENT_KEYS))
        text = _flatten(content)
        failed = holds_failure(fields) or holds_failure(content) or reports_failure(text)
        if index <= self._last_speech:
            self.groups.append([])
            index = -1
        group = self.groups[index]
        label = f"result {name}".strip()
        self._add(label, _minified(text) if text.strip() else "(empty)", Rank.OUTPUT, group, error=failed)
        if failed and not self._in_example:
            group[0].rank = Rank.ERROR  # An error means little without its call.
        rest = {key: value for key, value in fields.items() if key not in ("type", "is_error", "isError")}
        self._add_rest(label, rest, text, group)

    def _add_rest(self, label: str, fields: Fields, said: str, group: list[Piece] | None = None) -> None:
        """Fields that no format defines, unless they only say again what the message says."""
        rest: Fields = {
            key: value
            for key, value in fields.items()
            if not (
                key in _PLUMBING or is_empty(value) or (key, value) in (("status", "completed"), ("status", "success"))
            )
            and not (isinstance(value, str) and len(fields) < 64 and len(value) > 12 and value.strip() in said)
        }
        if rest:
            self._add(f"{label} fields", compact(rest), Rank.BULK, group, error=holds_failure(rest))

    def _add(self, label: str, text: str, rank: Rank, group: list[Piece] | None = None, *, error: bool = False) -> None:
        if not text.strip():
            return
        if self._in_example:
            piece = Piece(f"example {label}", text, Rank.BULK, in_chat=True)
        else:
            piece = Piece(label, text, Rank.ERROR if error else rank, error, in_chat=True)
        if group is None:
            self.groups.append([piece])
        else:
            group.append(piece)


def _shared_fields(messages: list[Json]) -> dict[str, Fields]:
    """For each role, the extra fields that are the same in all its messages, and so are given once."""
    by_role: dict[str, list[Fields]] = {}
    for message in messages:
        if isinstance(message, dict) and (role := chat.role_of(message)):
            by_role.setdefault(role, []).append(message)
    return {
        role: {
            key: value
            for key, value in first.items()
            if key not in _STRUCTURE
            and not (is_empty(value) or holds_failure({key: value}))
            and all(other.get(key) == value for other in others)
        }
        for role, (first, *others) in by_role.items()
        if others
    }


def _take(fields: Fields, keys: tuple[str, ...]) -> Json:
    return next((fields.pop(key) for key in keys if key in fields), None)


def _call_id(fields: Fields) -> str:
    value = next((fields[key] for key in _CALL_ID_KEYS if fields.get(key)), None)
    return as_text(value[0] if isinstance(value, list) else value)


def _arguments(value: Json) -> str:
    """Empty arguments are kept: passing one may be the mistake."""
    return _minified(value) if isinstance(value, str) else as_text(value)


def _minified(text: str) -> str:
    if not text.startswith(("{", "[")):
        return text
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    shorter = storable(as_text(parsed))
    # Anything but spacing and escapes, such as a repeated key or 1.10, must stay as it was written.
    return (
        shorter if _squeezed(json.dumps(parsed)) == _squeezed(text) or _squeezed(shorter) == _squeezed(text) else text
    )


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _flatten(content: Json) -> str:
    if isinstance(content, list) and any(
        isinstance(item, dict) and chat.type_of(item) in chat.TEXT_TYPES for item in content
    ):
        return "\n".join(map(_flatten, content))
    if isinstance(content, dict) and content.keys() == {"type", "text"}:
        return as_text(content["text"])
    return "" if content == [] else as_text(content)
