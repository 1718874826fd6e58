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
from ace_claude.host_notes import is_from_user, split_notes
from ace_claude.turn import Line, Turn, Work, blocks_of, fields_of, spoken_text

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
        elif line.get("isSidechain"):
            session.add_sidechain(start, line)
        elif finished := session.add(start, line):
            yield finished
    if session.turn:
        yield session.turn


class _Session:
    """Gathers a transcript's lines into turns."""

    def __init__(self, path: Path, given: list[str]) -> None:
        self.turn: Turn | None = None
        self._path = path
        self._given = given
        self._seen: set[str] = set()
        self._queue: list[str] = []
        self._command: Turn | None = None  # a slash command is a turn only if the model answers it
        self._sidechains: dict[str, Work] = {}  # whose work each sidechain line was, by the line's uuid

    def add(self, offset: int, line: Line) -> Turn | None:
        """Add a line of the main conversation. Returns the turn that it brings to an end, if any."""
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

    def add_sidechain(self, offset: int, line: Line) -> None:
        """Add a subagent's line, which Claude Code 1.0 wrote into the session's own file.

        Subagents that ran at once are interleaved, and are told apart by their chains of parents.
        """
        turn, uuid = self._command or self.turn, str(line.get("uuid") or offset)
        if turn is None or uuid in self._sidechains or self._subagent_file(str(line.get("agentId", ""))):
            return
        work = self._sidechains.get(str(line.get("parentUuid")))
        if work is None:
            work = turn.subagents[uuid] = Work(subagents=turn.subagents)
        self._sidechains[uuid] = work
        self._add_step(work, line, turn)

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
            is_command = is_from_user(line) and text.startswith(("<command-name>", "<command-message>"))
            notes, request = ("", _command_in(text)) if is_command else _notes_and_words(text, line)
            turn = Turn(str(line["uuid"]), request, offset, list(self._given), is_trusted=not _is_sdk_program(line))
            turn.add_notes(notes)
            if not is_command:
                return self._begin(turn)
            self._command = turn
        return None

    def _begin(self, turn: Turn) -> Turn | None:
        finished, self.turn, self._command = self.turn, turn, None
        if finished:
            finished.next_message = turn.request
            turn.earlier, turn.is_first = finished.ending(), False
        return finished

    def _add_attachment(self, attachment: Line) -> None:
        if attachment.get("type") == "hook_additional_context":
            _collect_skill_ids(attachment, self._given)
        elif attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
            self._add_remark(spoken_text(blocks_of({"message": {"content": attachment.get("prompt")}})), attachment)

    def _add_queue_operation(self, line: Line) -> None:
        """Follow the queue of typed messages. In versions whose removals have no `reason`, it is their only record."""
        text = spoken_text(blocks_of({"message": line}))
        if line.get("operation") == "enqueue":
            self._queue.append(text)
        elif line.get("operation") in ("dequeue", "remove"):
            oldest = self._queue.pop(0) if self._queue else ""
            if line["operation"] == "remove" and "reason" not in line:
                self._add_remark(text or oldest, line)
        else:
            self._queue.clear()

    def _add_remark(self, text: str, record: Line) -> None:
        if self.turn and not _NOT_SPOKEN.match(text):
            notes, words = _notes_and_words(text, record)
            self.turn.add_notes(notes)
            if words:
                self.turn.add_remark(words)

    def _add_subagent(self, caller: Work, line: Line) -> None:
        """If this line is a subagent's result, add the steps in that subagent's own file."""
        agent_id = str(fields_of(line.get("toolUseResult")).get("agentId") or self._agent_called_by(caller, line))
        if agent_id not in caller.subagents and (path := self._subagent_file(agent_id)):
            work = caller.subagents[agent_id] = Work(subagents=caller.subagents)
            for _, step in _lines(path):
                self._add_step(work, step or {}, caller)

    def _add_step(self, work: Work, step: Line, caller: Work) -> None:
        if step.get("type") == "assistant":
            work.add_assistant(step, [])
        elif step.get("type") == "user":
            work.add_results(step)
            self._add_subagent(work, step)
        elif fields_of(step.get("attachment")).get("type") == "hook_additional_context":
            _collect_skill_ids(step["attachment"], caller.skill_ids)

    def _subagent_file(self, agent_id: str) -> Path | None:
        if not _AGENT_ID.fullmatch(agent_id):
            return None
        places = (folder / f"agent-{agent_id}.jsonl" for folder in (self._subagent_folder, self._path.parent))
        return next((place for place in places if place.is_file()), None)

    def _agent_called_by(self, caller: Work, line: Line) -> str:
        """The id of the subagent whose result this is. One that failed or was interrupted is not named in it."""
        for call_id in (str(block.get("tool_use_id")) for block in blocks_of(line)):
            if caller.tools.get(call_id) in ("Agent", "Task"):
                for path in self._subagent_folder.glob("agent-*.meta.json"):
                    if (_parse(path.read_bytes()) or {}).get("toolUseId") == call_id:
                        return path.name.removeprefix("agent-").removesuffix(".meta.json")
        return ""

    @property
    def _subagent_folder(self) -> Path:
        return self._path.with_suffix("") / "subagents"


def _is_sdk_program(line: Line) -> bool:
    """Whether a program on the Agent SDK sent the message, for a user who may be anyone. `claude -p` is `sdk-cli`."""
    entrypoint = str(line.get("entrypoint"))
    return entrypoint.startswith("sdk-") and entrypoint != "sdk-cli"


def _command_in(text: str) -> str:
    return " ".join(part for _, part in _COMMAND.findall(text)).strip()


def _notes_and_words(text: str, record: Line) -> tuple[str, str]:
    return split_notes(text) if is_from_user(record) else (text, "")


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
