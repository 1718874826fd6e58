"""Copilot CLI's events: JSON Lines of a `type` and its `data`."""

from collections.abc import Iterable
from pathlib import Path

from ace.sessions import Record, Session, Work, as_note, fields_of, file_traces, items_of, key_of, records
from ace_coding_agents.common import arguments_of, first_of, folder_from, is_bad_exit, is_within, oldest_first, text_of


def recognises(first: list[Record]) -> bool:
    def is_event(record: Record) -> bool:
        marks = {"session.start": "copilotVersion", "user.message": "transformedContent"}
        return marks.get(str(record.get("type"))) in fields_of(record.get("data"))

    return any(map(is_event, first))


def traces(path: Path) -> Iterable[object]:
    return file_traces(_Session("copilot-cli").read(records(path)), path)


def sessions(roots: list[Path]) -> list[Iterable[object]]:
    def is_ours(path: Path) -> bool:
        return is_within(fields_of(fields_of(first_of(records(path)).get("data")).get("context")).get("cwd"), roots)

    folder = folder_from("COPILOT_HOME", ".copilot") / "session-state"
    return list(map(traces, oldest_first(filter(is_ours, [*folder.glob("*/events.jsonl"), *folder.glob("*.jsonl")]))))


class _Session(Session):
    def add(self, record: Record) -> None:
        kind, data = record.get("type"), fields_of(record.get("data"))
        subagent = str(record.get("agentId") or data.get("parentToolCallId") or "")
        if kind in ("assistant.message", "tool.execution_complete"):
            turn = self.acting()
            work = turn.subagents.setdefault(subagent, Work()) if subagent else turn
            (_add_message if kind == "assistant.message" else _add_result)(work, data)
        elif subagent:
            return
        elif kind == "session.start":
            self.id = str(data.get("sessionId") or "")
        elif kind == "user.message":
            self._add_user(record.get("id") or key_of(self.id, str(record)), data)
        elif kind in ("system.message", "hook.end"):
            self.without_skills(text_of(data.get("content") or fields_of(data.get("output")).get("additionalContext")))
        elif kind == "abort" and self.turn and "user" in str(data.get("reason", "user")):
            self.turn.interrupt()
        elif kind in ("session.error", "session.shutdown") and self.turn:
            self.turn.is_over = True

    def _add_user(self, turn_id: object, data: Record) -> None:
        """A skill's text, a notification and autopilot's prompt come as user messages too, and name their source."""
        text = text_of(data.get("content"))
        is_hosts = data.get("source") not in (None, "user") or data.get("isAutopilotContinuation")
        self.hear(turn_id, as_note(text) if is_hosts else text, mid_turn=data.get("delivery") == "steering")


def _add_message(work: Work, data: Record) -> None:
    work.think(text_of(data.get("reasoningText")))
    work.say(text_of(data.get("content")))
    for call in items_of(data.get("toolRequests")):
        work.call(call.get("toolCallId"), call.get("name"), arguments_of(call.get("arguments")))


def _add_result(work: Work, data: Record) -> None:
    """`success` is true also for a command that fails."""
    error, call_id = fields_of(data.get("error")), data.get("toolCallId")
    if error.get("code") == "rejected":
        work.stop_call(call_id, was_running=False)
        return
    failed = data.get("success") is False or is_bad_exit(fields_of(data.get("shellExecution")).get("exitCode"))
    work.add_result(
        call_id, text_of(fields_of(data.get("result")).get("content") or error.get("message")), failed=failed
    )
