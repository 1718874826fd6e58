"""A session's entries as turns: a user message, and all that the agent did about it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ace import TraceIdentity
from ace.sessions import Turn as SessionTurn, fields_of
from ace_openclaw.host_notes import split_notes
from ace_openclaw.messages import (
    Entry,
    Kind,
    add_assistant,
    add_result,
    has_sender,
    is_surely_owner,
    kind_of,
    names_silence,
    sender_of,
    text_of,
)

SOURCE = "openclaw"
_SENDING_TOOLS = ("message", "tts")


@dataclass(kw_only=True)
class Turn(SessionTurn):
    """One turn of a conversation. `kind` says who started it, and `reply` is the owner's next message."""

    kind: Kind = "owner"
    time: datetime | None = None
    answer: str = ""
    error: str | None = None
    replied_at: datetime | None = None
    is_chat: bool = False
    """Whether OpenClaw named a sender, or delivered something to one."""
    others_reply: str = ""
    """What other people said next, after a turn of theirs. It is no part of the revision."""

    @property
    def identity(self) -> TraceIdentity:
        return TraceIdentity(SOURCE, f"{self.session_id}:{self.id}")

    @property
    def revision(self) -> str:
        """It changes only when the turn gets a step or its reply."""
        return f"{self.last_step}+reply" if self.reply else self.last_step

    def to_trace(self) -> dict[str, object]:
        shown = replace(self, is_trusted=self.is_trusted and self.kind == "owner")
        if self.others_reply and not self.reply:
            shown.reply, shown.is_reply_trusted = self.others_reply, False
        if self.kind not in ("owner", "others"):
            shown.request, shown.messages = "", []
            shown.add_notes(self.request)
            shown.messages += self.messages
        trace = SessionTurn.to_trace(shown) | self.heading()
        failure = {"success": False, "error": self.error} if self.error else {}
        standard = {"reasoning": "", "answer": self.answer, "ground_truth": None}
        return {**trace, **standard, "feedback": trace.get("feedback") or None, **failure}

    def _add_entry(self, entry_id: str, message: Entry) -> None:
        if message["role"] == "toolResult":
            add_result(self, message)
            self.is_over = False
            self.is_chat |= message.get("toolName") in _SENDING_TOOLS
        else:
            said, stop = add_assistant(self, message), message.get("stopReason")
            self.is_over = stop != "toolUse"
            self.error = str(message.get("errorMessage") or stop) if stop in ("error", "aborted") else None
            self.answer = said if self.is_over else ""
            if self.answer.strip() == "HEARTBEAT_OK":  # the poll's own text can be configured
                self.kind = "heartbeats"
            elif self.kind == "owner" and not self.is_chat and _is_silent(self.answer):
                self.kind = "system"  # nobody was waiting for an answer, as in a memory flush
        self.last_step = entry_id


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
                turn.add_notes(notes)
                turn.is_trusted &= is_surely_owner(message, session_key)
            else:
                if turn:
                    turn.is_over = True
                    if turn.kind == kind == "others":
                        turn.others_reply = turn.others_reply or request
                previous = turn if turn is None or turn.kind == "owner" else before[turn.id]
                sender = sender_of(message, session_key)
                turn = Turn(SOURCE, entry_id, request, session_id, sender, kind=kind, time=_time_of(entry))
                turn.add_notes(notes)
                turn.is_chat, turn.is_trusted = has_sender(message), is_surely_owner(message, session_key)
                before[turn.id] = previous
                turns.append(turn)
        elif turn and (role == "toolResult" or (role == "assistant" and message.get("provider") != "openclaw")):
            turn._add_entry(entry_id, message)
        elif turn and message.get("model") == "delivery-mirror":
            turn.is_chat = True
        turn_at[entry_id] = turn
    for turn in turns:
        if turn.kind == "owner" and (previous := before[turn.id]):
            previous.replied_at = previous.replied_at or turn.time
            turn.follow(previous)
    return [turn for turn in turns if turn.last_step]


def _is_silent(answer: str) -> bool:
    """Whether the answer begins or ends with the token for sending nothing."""
    words = answer.split()
    return any(map(names_silence, words[:1] + words[-1:]))


def _time_of(entry: Entry) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(str(entry.get("timestamp"))).astimezone(UTC)
    return None
