"""One turn through OpenClaw's command line."""

import json
import logging
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ace import ACEError, ACEStepContext, InputError, PipelineCancelled, TraceError, cancel_token_var
from ace.sessions import fields_of
from ace.text import printable
from ace.traces import redact
from ace_openclaw.home import Home
from ace_openclaw.messages import Entry
from ace_openclaw.turns import Turn

StrPath = str | os.PathLike[str]

GRACE_SECONDS = 60.0  # OpenClaw keeps the time itself, but only once it has started
_STOP_SECONDS = 5.0

logger = logging.getLogger("ace")


@dataclass
class OpenClawResult:
    """What one task came to. `success` says that the turn ended without an error, not that it was right.

    `turn` has the tool calls, from OpenClaw's session. It is None if that cannot be read, as with a remote gateway.
    """

    task: str
    success: bool
    output: str = ""
    error: str | None = None
    returncode: int = 0
    session_id: str | None = None
    model: str | None = None
    usage: Entry = field(default_factory=dict)
    turn: Turn | None = None


class OpenClawExecuteStep:
    """Run the task, with the skills before it, in a session of its own. The reply is never delivered to a chat."""

    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"trace", "injected_skill_ids"})

    def __init__(
        self,
        agent: str = "main",
        *,
        local: bool = False,
        model: str | None = None,
        timeout: float = 600,
        state_dir: StrPath | None = None,
        command: StrPath | Sequence[StrPath] = "openclaw",
    ) -> None:
        words = [command] if isinstance(command, str | os.PathLike) else command
        program, *arguments = (os.fspath(word) for word in words)
        if (found := shutil.which(program)) is None:
            raise InputError(f"There is no command {program}. Install OpenClaw, or give its path as `command`.")
        self.agent, self.timeout, self.home = agent, timeout, Home.find(state_dir)
        options = ["--agent", agent, "--json", "--timeout", str(math.ceil(timeout))]
        if local:
            options.append("--local")
        if model:
            options += ["--model", model]
        self._command = [found, *arguments, "agent", *options]
        self._environment = {"OPENCLAW_STATE_DIR": str(self.home.path)} if state_dir else {}
        self._alone = threading.Lock() if local else nullcontext()  # a local run holds the whole state folder

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        task = ctx.task()
        key = f"agent:{self.agent}:ace-{uuid.uuid4().hex}"
        with self._alone:
            skills = ctx.skills_for(task)
            result = self._run(task, f"{skills}\n\n{task}" if skills else task, key)
        return ctx.with_result(result, skills)

    def _run(self, task: str, message: str, key: str) -> OpenClawResult:
        """Run one turn. Raises `ACEError` if OpenClaw failed before its agent ran, which is nothing to learn from."""
        reply, status = self._call(message, key)
        if reply is None:
            error = f"OpenClaw was stopped after {self.timeout:g} seconds."
            result = OpenClawResult(task, False, error=error, returncode=status)
        else:
            result = parse_result(task, reply, status)
        missing = self._add_turn(result, key)
        # A model's error and an unreachable gateway print the same JSON, but only a turn that began has a session.
        if reply and not (result.success or result.session_id or result.turn):
            raise ACEError(f"OpenClaw failed with no turn to learn from. {_quoted(result.error or '')}")
        if missing:
            logger.warning("This run is learned without its tool calls. %s", missing)
        return result

    def _call(self, message: str, key: str) -> tuple[Entry | None, int]:
        """The command's JSON, which is None if time ran out, and its exit status.

        It uses files: other users can read a command line, and a process that the agent left can hold a pipe.
        """
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            given, out, err = (Path(folder, name) for name in ("message.txt", "out", "err"))
            given.write_bytes(message.encode(errors="replace"))
            command = [*self._command, "--session-key", key, "--message-file", str(given)]
            with out.open("wb") as stdout, err.open("wb") as stderr:
                environment = os.environ | self._environment
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment
                )
            if (status := self._wait(process)) is None:
                return None, process.returncode
            if (reply := _last_object(out.read_text("utf-8", "replace"))) is None:  # no turn to learn from
                said = _quoted(err.read_text("utf-8", "replace"))
                raise ACEError(f"OpenClaw exited with status {status} and gave no result. {said}")
            return reply, status

    def _wait(self, process: "subprocess.Popen[bytes]") -> int | None:
        """The exit status, or None if time ran out. However this ends, the process has ended too."""
        token = cancel_token_var.get(None)
        unsubscribe = token.on_cancel(process.terminate) if token else None
        try:
            status = process.wait(self.timeout + GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if unsubscribe:
                unsubscribe()
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()
        if token and token.is_cancelled:
            raise PipelineCancelled("The run was cancelled during OpenClaw's turn.")
        return status

    def _add_turn(self, result: OpenClawResult, key: str) -> str | None:
        """Add the turn from OpenClaw's session to the result. Returns why that could not be done, if so."""
        try:
            result.turn = self.home.last_turn(self.agent, result.session_id, key, _warn)
        except (TraceError, OSError) as error:
            return str(error)
        if result.turn is None:
            return f"Its session is not under {self.home.path}; give `state_dir`."
        if result.turn.error and not result.success:
            result.error = result.turn.error  # the provider's own words, which the command line rewords
        return None


def _quoted(output: str) -> str:
    """The end of what OpenClaw printed, made safe for a message."""
    return printable(redact(output).strip()[-500:])


def _warn(problem: object) -> None:
    logger.warning("%s", problem)


def parse_result(task: str, reply: Entry, status: int) -> OpenClawResult:
    """Read any shape of `--json` output. Older versions exit with 0 after a model error, and give it as the reply."""
    body = fields_of(reply.get("result")) or reply
    meta = fields_of(body.get("meta"))
    run = fields_of(meta.get("agentMeta")) or body
    first = next((text for each in body.get("payloads") or () if (text := fields_of(each).get("text"))), "")
    text = str(meta.get("finalAssistantVisibleText") or body.get("final") or first)
    result = OpenClawResult(task, True, text, None, status, run.get("sessionId"), run.get("model"))
    result.usage = fields_of(run.get("usage"))
    refused = status != 0 or reply.get("ok") is False or reply.get("status", "ok") != "ok"
    if refused or meta.get("aborted") or meta.get("stopReason") == "error":
        error = fields_of(reply.get("error")).get("message") or reply.get("error")
        result.success, result.output = False, ""
        result.error = str(error or text or reply.get("summary") or "The turn did not finish.")
    return result


def _last_object(output: str) -> Entry | None:
    """The result within the output, where a plugin can print lines of its own around it."""
    for start in reversed([line.start() for line in re.finditer(r"^\{", output, re.MULTILINE)]):
        with suppress(ValueError):
            found: Entry = json.JSONDecoder().raw_decode(output, start)[0]
            if found.keys() & {"payloads", "ok", "runId"}:
                return found
    return None
