"""What one message of a session says, and who said it."""

import re
from typing import Any, Literal

from ace_openclaw.host_notes import has_wrapper, split_notes

Entry = dict[str, Any]
Kind = Literal["owner", "others", "heartbeats", "cron", "system"]

_GROUP_FLAG = re.compile(r'"is_group_chat":\s*true')
_WAKE_UP = re.compile(
    r"\[OpenClaw [^\]\n]{1,60}\]|A new session was started via /new or /reset|Pre-compaction memory flush"
    r"|Continue the OpenClaw runtime event"
)
_SILENCE = re.compile(r"\b(?:NO_REPLY|HEARTBEAT_OK)\b")


def fields_of(value: object) -> Entry:
    return value if isinstance(value, dict) else {}


def blocks_of(message: Entry) -> list[Entry]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def text_of(message: Entry) -> str:
    """A message's text, with `[image]` and the like in place of what is not text."""
    parts = (
        block.get("text") if block.get("type") == "text" else f"[{block.get('type')}]" for block in blocks_of(message)
    )
    return "\n".join(part for part in parts if isinstance(part, str))


def names_silence(text: str) -> bool:
    """Whether the text has one of the tokens with which OpenClaw's own prompts tell the agent to send nothing."""
    return _SILENCE.search(text) is not None


def has_sender(message: Entry) -> bool:
    """Whether OpenClaw says that a person sent the message, by its mark or by a chat's wrapper."""
    return "senderIsOwner" in fields_of(message.get("__openclaw")) or has_wrapper(text_of(message))


def kind_of(message: Entry, session_key: str) -> Kind:
    """Who sent a message. In a group it is the owner only if it is marked so, which older versions never do."""
    request, provenance = split_notes(text_of(message))[1], fields_of(message.get("provenance"))
    scopes = _scopes(session_key)
    if request.startswith("[OpenClaw heartbeat poll]") or provenance.get("sourceTool") == "heartbeat":
        return "heartbeats"
    if request.startswith("[cron:") or "cron" in scopes:
        return "cron"
    if (
        not request
        or _WAKE_UP.match(request)
        or provenance.get("kind") not in (None, "external_user")
        or scopes & {"subagent", "hook"}
        or (names_silence(request) and not has_sender(message))
    ):
        return "system"
    in_group = scopes & {"group", "channel"} or _GROUP_FLAG.search(text_of(message))
    return "owner" if fields_of(message.get("__openclaw")).get("senderIsOwner", not in_group) is True else "others"


def is_surely_owner(message: Entry, session_key: str) -> bool:
    """Whether a message of the kind "owner" can be nobody else's. A session for each peer may be anyone's."""
    return "senderIsOwner" in fields_of(message.get("__openclaw")) or not _scopes(session_key) - {"main", "thread"}


def _scopes(session_key: str) -> set[str]:
    return set(session_key.split(":")[2:-1])


def note_step(text: str) -> Entry:
    """A user message that ACE reads as the host's."""
    return {"role": "user", "content": f"<system-reminder>{text.replace('</system-reminder>', ' ')}</system-reminder>"}


def assistant_step(message: Entry) -> Entry:
    """In the Messages API's form, which ACE renders well."""
    content: list[Entry] = []
    for block in blocks_of(message):
        if (kind := block.get("type")) == "toolCall":
            call = {"id": block.get("id"), "name": block.get("name"), "input": block.get("arguments")}
            content.append({"type": "tool_use", **call})
        elif kind in ("text", "thinking") and block.get(kind) != "[assistant turn failed before producing content]":
            content.append({"type": kind, kind: str(block.get(kind) or "")})
    return {"role": "assistant", "content": content}


def result_step(message: Entry) -> Entry:
    """`isError` alone misses a command that exits with a status other than 0."""
    details = fields_of(message.get("details"))
    exited_badly = details.get("exitCode") not in (None, 0, "0")
    failed = message.get("isError") is True or details.get("status") == "error" or exited_badly
    result = {"tool_use_id": message.get("toolCallId"), "content": text_of(message), "is_error": failed}
    return {"role": "user", "content": [{"type": "tool_result", **result}]}
