"""Reading Claude Code's JSON Lines, a format with no public contract: what is not known is skipped."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ace.traces import ReadProblem, remove_blocks
from ace_claude.turn import Line, Turn, blocks_of, fields_of, spoken_text

_HEAD = 256 * 1024
_OWN_LINES = {
    "summary": "leafUuid",
    "file-history-snapshot": "messageId",
    "queue-operation": "sessionId",
    "api-request-route": "sessionId",
}
_NOT_SPOKEN = re.compile(r"<(?:local-command-\w+|task-notification|bash-(?:input|stdout|stderr))>")
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
_AGENT_ID = re.compile(r"[\w-]{1,100}")


def is_transcript(path: Path) -> bool:
    with suppress(OSError, EOFError, UnicodeError, zlib.error), _open(path) as file:
        for text in file.read(_HEAD).lstrip("\ufeff").split("\n"):
            if re.match(r'\{"parentUuid": ?(?:null|"[\w-]+"), ?"isSidechain"', text):  # it may be longer than the head
                return True
            line = _parse(text) or {}
            if {"parentUuid", "sessionId", "type"} <= line.keys() or _OWN_LINES.get(str(line.get("type"))) in line:
                return True
    return False


def starting_folder(path: Path) -> Path | None:
    return next((Path(line["cwd"]) for _, line in _lines(path) if line and isinstance(line.get("cwd"), str)), None)


def read_turns(path: Path, offset: int = 0, given: Iterable[str] = ()) -> Iterator[Turn | ReadProblem]:
    """The turns from byte `offset` on, where the session had been given the skills `given`."""
    session = _Session(path, list(given))
    for start, line in _lines(path, offset):
        if line is None:
            yield ReadProblem(path, None, f"The line at byte {start:,} is not a JSON object, and was skipped.")
        elif not line.get("isSidechain") and (finished := session.add(start, line)):
            yield finished
    if session.turn:
        yield session.turn


class _Session:
    def __init__(self, path: Path, given: list[str]) -> None:
        self.turn: Turn | None = None
        self._path = path
        self._given = given
        self._seen: set[str] = set()
        self._queue: list[str] = []
        self._command: Turn | None = None  # a slash command is a turn only if the model answers it

    def add(self, offset: int, line: Line) -> Turn | None:
        """Returns the turn that this line brings to an end."""
        kind, finished = line.get("type"), None
        if kind in ("user", "assistant"):
            if (uuid := str(line.get("uuid") or offset)) in self._seen:
                return None
            self._seen.add(uuid)
        if kind == "user" and not (line.get("isMeta") or line.get("isCompactSummary")):
            return self._add_user(offset, line)
        if kind == "assistant":
            finished = self._begin(self._command) if self._command else None
            if self.turn:
                self.turn.add_assistant(line, self._given)
        elif kind == "attachment":
            self._add_attachment(fields_of(line.get("attachment")))
        elif kind == "queue-operation":
            self._add_queue_operation(line)
        elif kind == "system" and line.get("subtype") == "compact_boundary":
            self._given = []
        return finished

    def _add_user(self, offset: int, line: Line) -> Turn | None:
        blocks = blocks_of(line)
        text = spoken_text(blocks)
        if any(block.get("type") == "tool_result" for block in blocks) or Turn.is_interrupt(text):
            if self.turn:
                self.turn.add_results(line)
                self._add_subagent(self.turn, line)
        elif _NOT_SPOKEN.match(text):
            self._command = None
        elif text and line.get("uuid"):
            is_command = text.startswith(("<command-name>", "<command-message>"))
            request = " ".join(part for _, part in _COMMAND.findall(text)).strip() if is_command else text
            turn = Turn(str(line["uuid"]), request, offset, list(self._given))
            if not is_command:
                return self._begin(turn)
            self._command = turn
        return None

    def _begin(self, turn: Turn) -> Turn | None:
        finished, self.turn, self._command = self.turn, turn, None
        if finished:
            finished.next_message, turn.earlier = turn.request, finished.ending()
        return finished

    def _add_attachment(self, attachment: Line) -> None:
        if attachment.get("type") == "hook_additional_context":
            _collect_skill_ids(attachment, self._given)
        elif attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
            self._add_remark(spoken_text(blocks_of({"message": {"content": attachment.get("prompt")}})))

    def _add_queue_operation(self, line: Line) -> None:
        """Versions that give no `reason` for a removal may have no other record of a message typed in mid-turn."""
        text = spoken_text(blocks_of({"message": line}))
        if line.get("operation") == "enqueue":
            self._queue.append(text)
        elif line.get("operation") in ("dequeue", "remove"):
            oldest = self._queue.pop(0) if self._queue else ""
            if line["operation"] == "remove" and "reason" not in line:
                self._add_remark(text or oldest)
        else:
            self._queue.clear()

    def _add_remark(self, text: str) -> None:
        if self.turn and text and not _NOT_SPOKEN.match(text):
            self.turn.add_remark(text)

    def _add_subagent(self, turn: Turn, line: Line) -> None:
        agent_id = str(fields_of(line.get("toolUseResult")).get("agentId") or self._agent_called_by(turn, line))
        if agent_id in turn.subagents or not _AGENT_ID.fullmatch(agent_id):
            return
        places = (folder / f"agent-{agent_id}.jsonl" for folder in (self._subagent_folder, self._path.parent))
        if path := next((place for place in places if place.is_file()), None):
            work = turn.subagents[agent_id] = Turn(agent_id, "", 0, [], subagents=turn.subagents)
            for _, step in _lines(path):
                if step and step.get("type") == "assistant":
                    work.add_assistant(step, [])
                elif step and step.get("type") == "user":
                    work.add_results(step)
                    self._add_subagent(work, step)
                elif step and fields_of(step.get("attachment")).get("type") == "hook_additional_context":
                    _collect_skill_ids(step["attachment"], turn.skill_ids)

    def _agent_called_by(self, turn: Turn, line: Line) -> str:
        """The result of a subagent that failed or was interrupted does not name it."""
        for call_id in (str(block.get("tool_use_id")) for block in blocks_of(line)):
            if turn.tools.get(call_id) in ("Agent", "Task"):
                for path in self._subagent_folder.glob("agent-*.meta.json"):
                    if (_parse(path.read_bytes()) or {}).get("toolUseId") == call_id:
                        return path.name.removeprefix("agent-").removesuffix(".meta.json")
        return ""

    @property
    def _subagent_folder(self) -> Path:
        return self._path.with_suffix("") / "subagents"


def _collect_skill_ids(attachment: Line, skill_ids: list[str]) -> None:
    content = attachment.get("content")
    for text in content if isinstance(content, list) else [content]:
        remove_blocks(str(text), skill_ids)
    skill_ids[:] = dict.fromkeys(skill_ids)


@contextmanager
def _open(path: Path, offset: int = 0) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as raw:
        file = io.BufferedReader(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        encoding = json.detect_encoding(file.peek(4)).removesuffix("-sig")
        file.seek(offset)
        yield io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="\n")


def _lines(path: Path, offset: int = 0) -> Iterator[tuple[int, Line | None]]:
    """Each line with its offset; None for a broken one. A half-written last line is left for the next reading."""
    with _open(path, offset) as file:
        for text in file:
            line = _parse(text.lstrip("\ufeff"))
            if line is not None or (text.endswith("\n") and text.lstrip("\ufeff").strip()):
                yield offset, line
            offset += len(text.encode(errors="surrogateescape"))


def _parse(text: str | bytes) -> Line | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
