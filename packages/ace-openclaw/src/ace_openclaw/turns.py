"""A session's entries as turns: a user message, and all that the agent did about it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ace import TraceIdentity
from ace_openclaw.host_notes import split_notes
from ace_openclaw.messages import (
    Entry,
    Kind,
    assistant_step,
    fields_of,
    has_sender,
    is_surely_owner,
    kind_of,
    names_silence,
    note_step,
    result_step,
    text_of,
)

SOURCE = "openclaw"
_CONTEXT_CHARACTERS = 2_000
_SENDING_TOOLS = ("message", "tts")


@dataclass
class Turn:
    """One turn of a conversation. `kind` says who started it, and `reply` is the owner's next message.

    `notes` are what OpenClaw and its plugins put around the request.
    """

    session_id: str
    id: str
    kind: Kind
    request: str
    time: datetime | None = None
    earlier: list[Entry] = field(default_factory=list)
    steps: list[Entry] = field(default_factory=list)
    answer: str = ""
    error: str | None = None
    last_step: str = ""
    is_over: bool = False
    reply: str = ""
    replied_at: datetime | None = None
    notes: list[str] = field(default_factory=list)
    is_chat: bool = False
    """Whether OpenClaw named a sender, or delivered something to one."""
    is_trusted: bool = False
    """Whether the request is known to be the owner's."""
    is_reply_trusted: bool = False
    others_reply: str = ""
    """What other people said next, after a turn of theirs. It is no part of the revision."""

    @property
    def identity(self) -> TraceIdentity:
        return TraceIdentity(SOURCE, f"{self.session_id}:{self.id}")

    def heading(self) -> dict[str, object]:
        """The trace's identity and revision. The revision changes only when the turn gets a step or its reply."""
        revision = f"{self.last_step}+reply" if self.reply else self.last_step
        return {"ace.trace_identity": self.identity, "ace.revision": revision}

    def to_trace(self) -> dict[str, object]:
        is_persons = self.kind in ("owner", "others")
        notes = self.notes if is_persons else [*self.notes, self.request]
        reply = self.reply or self.others_reply
        feedback = f"The user's next message: {reply}" if reply else None
        is_trusted = self.kind == "owner" and self.is_trusted and (self.is_reply_trusted or not reply)
        return {
            **self.heading(),
            **({"ace.users": "trusted"} if is_trusted else {}),
            "previous_turn": self.earlier,
            "question": self.request if is_persons else "",
            "reasoning": "",
            "messages": [*map(note_step, filter(None, notes)), *self.steps],
            "answer": self.answer,
            "skill_ids": [],
            "feedback": feedback if self.is_reply_trusted else None,
            **({"user_feedback": feedback} if feedback and not self.is_reply_trusted else {}),
            "ground_truth": None,
            **({"success": False, "error": self.error} if self.error else {}),
        }

    def _add(self, entry_id: str, message: Entry) -> None:
        if message["role"] == "toolResult":
            self.steps.append(result_step(message))
            self.is_over = False
            self.is_chat |= message.get("toolName") in _SENDING_TOOLS
        else:
            step, stop = assistant_step(message), message.get("stopReason")
            self.steps += [step] if step["content"] else []
            self.is_over = stop != "toolUse"
            self.error = str(message.get("errorMessage") or stop) if stop in ("error", "aborted") else None
            said = "\n".join(block["text"] for block in step["content"] if block["type"] == "text")
            self.answer = said if self.is_over else ""
            if self.answer.strip() == "HEARTBEAT_OK":  # the poll's own text can be configured
                self.kind = "heartbeats"
            elif self.kind == "owner" and not self.is_chat and _is_silent(self.answer):
                self.kind = "system"  # nobody was waiting for an answer, as in a memory flush
        self.last_step = entry_id

    def _follow(self, previous: "Turn") -> None:
        if not previous.reply:
            previous.reply, previous.replied_at = self.request, self.time
            previous.is_reply_trusted = self.is_trusted
        if self.is_trusted and not previous.is_trusted:  # its words would pass for the owner's
            return
        # Whole or not at all, since half a secret would not be redacted.
        parts = {"user": previous.request, "assistant": previous.answer}
        self.earlier = [
            {"role": role, "content": text} for role, text in parts.items() if 0 < len(text) <= _CONTEXT_CHARACTERS
        ]


def turns_of(entries: Iterable[Entry], session_id: str, session_key: str = "") -> list[Turn]:
    """A session's turns. Each entry joins the turn of its parent, which after a rewind is not the latest one."""
    turns: list[Turn] = []
    turn_at: dict[str, Turn | None] = {}
    before: dict[str, Turn | None] = {}
    turn: Turn | None = None
    for number, entry in enumerate(entries):
        entry_id, message = str(entry.get("id") or number), fields_of(entry.get("message"))
        turn = turn_at.get(str(entry.get("parentId")), turn)
        role = message.get("role")
        if entry.get("type") == "session":
            session_id, turn = str(entry.get("id") or session_id), None
        elif entry.get("type") == "reset":
            turn = None
        elif role == "user":
            kind, (notes, request) = kind_of(message, session_key), split_notes(text_of(message))
            if turn and turn.kind == kind and turn.error and turn.request == request:  # a retry
                turn.is_over = False
            elif turn and turn.kind == kind and not turn.last_step:  # sent before the agent began
                turn.request += f"\n\n{request}"
                turn.notes.append(notes)
                turn.is_trusted &= is_surely_owner(message, session_key)
            else:
                if turn:
                    turn.is_over = True
                    if turn.kind == kind == "others":
                        turn.others_reply = turn.others_reply or request
                previous = turn if turn is None or turn.kind == "owner" else before[turn.id]
                turn = Turn(session_id, entry_id, kind, request, _time_of(entry), notes=[notes])
                turn.is_chat, turn.is_trusted = has_sender(message), is_surely_owner(message, session_key)
                before[turn.id] = previous
                turns.append(turn)
        elif turn and (role == "toolResult" or (role == "assistant" and message.get("provider") != "openclaw")):
            turn._add(entry_id, message)
        elif turn and message.get("model") == "delivery-mirror":
            turn.is_chat = True
        turn_at[entry_id] = turn
    for turn in turns:
        if turn.kind == "owner" and (previous := before[turn.id]):
            turn._follow(previous)
    return [turn for turn in turns if turn.last_step]


def _is_silent(answer: str) -> bool:
    """Whether the answer begins or ends with the token for sending nothing."""
    words = answer.split()
    return any(map(names_silence, words[:1] + words[-1:]))


def _time_of(entry: Entry) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(str(entry.get("timestamp"))).astimezone(UTC)
    return None
