"""One turn of a session: the user's request, what Claude did, and what the user made of it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ace import TraceIdentity
from ace_claude.host_notes import as_note

Line = dict[str, Any]

_REJECTION = "The user doesn't want to proceed with this tool use"
_REASON = re.compile(r"(?:the user said|reason for the rejection):\s*(.*?)(?:\nNote: The user's |\Z)", re.DOTALL)
_READING_TOOLS = frozenset({"Read", "Grep", "Glob", "LS", "TodoWrite", "ToolSearch"})
_ONE_QUESTION = re.compile(r"(?:(?![.!?;:]\s|[\n。！？；؟।]).)+[?？؟]")
_ENDING_CHARACTERS = 3_000


def fields_of(value: object) -> Line:
    return value if isinstance(value, dict) else {}


def blocks_of(line: Line) -> list[Line]:
    content = fields_of(line.get("message")).get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def spoken_text(blocks: list[Line]) -> str:
    """Text without Claude Code's reminders, and a placeholder for anything else."""
    parts = (str(b.get("text", "")) if b.get("type") == "text" else f"[{b.get('type')}]" for b in blocks)
    return "\n".join(filter(None, map(_without_reminders, parts)))


def _without_reminders(text: str) -> str:
    first, *others = text.split("<system-reminder>")
    return "".join([first, *(part.split("</system-reminder>", 1)[-1] for part in others)]).strip()


@dataclass(kw_only=True)
class Work:
    """The steps that Claude took in a turn, or that one of its subagents took."""

    messages: list[Line] = field(default_factory=list)
    subagents: dict[str, "Work"] = field(default_factory=dict)
    skill_ids: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)
    objections: list[str] = field(default_factory=list)
    has_error: bool = False
    is_over: bool = False
    last_step: str = ""

    @staticmethod
    def is_interrupt(text: str) -> bool:
        return text.startswith("[Request interrupted by user")

    def add_assistant(self, line: Line, given: list[str]) -> None:
        message = fields_of(line.get("message"))
        if line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":  # not an answer
            self.is_over = True
            return
        self.last_step = str(line.get("uuid"))
        self.skill_ids = list(dict.fromkeys([*self.skill_ids, *given]))
        for block in blocks_of(line):
            kind = block.get("type")
            self.is_over = kind == "text" and message.get("stop_reason") != "tool_use"
            if kind == "tool_use":
                self.tools[str(block.get("id"))] = str(block.get("name"))
                self._add("assistant", {key: block.get(key) for key in ("type", "id", "name", "input")})
            elif kind == "thinking":
                self._add("assistant", {"type": kind, kind: _without_reminders(str(block.get(kind, "")))})
            else:
                self._add("assistant", {"type": "text", "text": spoken_text([block])})

    def add_results(self, line: Line) -> None:
        for block in blocks_of(line):
            if block.get("type") == "tool_result":
                self._add_result(block, line)
            elif self.is_interrupt(text := spoken_text([block])):
                self.is_over = True
                if "tool use" not in text or not self.objections:
                    self.objections.append("The user interrupted the turn.")

    def _add_result(self, block: Line, line: Line) -> None:
        call_id, report = str(block.get("tool_use_id")), fields_of(line.get("toolUseResult"))
        # A subagent's report comes wrapped in boilerplate, and bare beside it.
        text = spoken_text(blocks_of({"message": report if report.get("agentId") and report.get("content") else block}))
        failed = bool(block.get("is_error"))
        if failed and (text.startswith(_REJECTION) or line.get("toolDenialKind") == "user-rejected"):
            verb = "interrupted" if line.get("toolCallEnded") == "stopped_during_run" else "rejected"
            reason = f" They said: {said[1].strip()}" if (said := _REASON.search(text)) else ""
            self.objections.append(f"The user {verb} a call of {self.tools.get(call_id, 'a tool')}.{reason}")
            text, failed = f"The user {verb} this call.", False
        self.has_error |= failed
        self._add("user", {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed})

    def _add(self, role: str, block: Line) -> None:
        self.messages.append({"role": role, "content": [block]})


@dataclass
class Turn(Work):
    """A request of the user's and the work on it. It begins at byte `offset`, with the skills `given_before`.

    A turn that the host began has no `request`. `next_message` is None until another turn follows.
    """

    uuid: str
    request: str
    offset: int
    given_before: list[str]
    earlier: list[str] = field(default_factory=list)
    is_trusted: bool = True
    is_first: bool = True
    next_message: str | None = None
    remarks: set[str] = field(default_factory=set)

    def add_remark(self, text: str) -> None:
        """What the user typed while Claude was working."""
        if text not in self.remarks:
            self.remarks.add(text)
            self.objections.append("The user stepped in with a message during the turn.")
            self._add("user", {"type": "text", "text": text})

    def add_notes(self, text: str) -> None:
        """What the host put in a user message."""
        if text:
            self._add("user", as_note(text))

    def has_lesson(self) -> bool:
        """False for a turn with no answer, and for a session that is one question, answered by talk or plain reading.

        Any other message may correct the answer before it or state a rule, which only the model can tell.
        """
        if not self.last_step:
            return False
        if self.objections or self.has_error or not _READING_TOOLS.issuperset(self.tools.values()):
            return True
        is_alone = self.is_first and not self.next_message
        return not (is_alone and _ONE_QUESTION.fullmatch(self.request))

    def ending(self) -> list[str]:
        """The last steps, which the next request may refer to. None is cut, as half a secret would not be redacted."""
        steps: list[str] = []
        room = _ENDING_CHARACTERS
        for block in [message["content"][0] for message in self.messages if message["role"] == "assistant"][:-7:-1]:
            is_call = block["type"] == "tool_use"
            text = f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}" if is_call else block.get("text")
            if text and len(text) <= room:
                steps.insert(0, text)
                room -= len(text)
        return steps

    def to_trace(self) -> dict[str, object]:
        """Its revision is its last step, so a turn that was learned is not learned again for the message after it."""
        reply = [f"The user's next message: {self.next_message}"] if self.next_message else []
        return {
            "ace.trace_identity": TraceIdentity("claude-code", self.uuid),
            "ace.revision": self.last_step,
            "end_of_previous_turn": [{"role": "assistant", "content": step} for step in self.earlier],
            "question": self.request,
            "messages": self.messages,
            "subagents": [{"steps": work.messages} for work in self.subagents.values()],
            "feedback" if self.is_trusted else "user_feedback": "\n".join([*dict.fromkeys(self.objections), *reply]),
            "skill_ids": self.skill_ids,
            **({"ace.users": "trusted"} if self.is_trusted else {}),
        }
