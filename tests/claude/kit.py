"""A project with the hooks installed, transcripts written line by line, and the bundled Claude Code."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

from ace import Skillbook
from ace.cli import main
from ace.hooks.settings import HookSettings
from ace.testing import role_of
from ace_claude.hook import HOST

SAMPLES = Path(__file__).parent / "samples"
MODEL = "anthropic:claude-haiku-4-5"


def ace(*arguments):
    try:
        main([str(each) for each in arguments])
    except SystemExit as done:
        return done.code


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def line(kind, content, **fields):
    message = {"role": kind, "content": content}
    return {"parentUuid": None, "sessionId": "s", "type": kind, "uuid": str(uuid.uuid4()), "message": message, **fields}


def turn(request, command="make", answer="Done."):
    call = {"type": "tool_use", "id": "call", "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": "call", "content": "ok"}
    work = [line("assistant", [call]), line("user", [result])] if command else []
    return [line("user", request), *work, line("assistant", [{"type": "text", "text": answer}])]


def append(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(each) + "\n" for each in lines)
    return path


def reflections(server):
    return [request.text for request in server.requests if role_of(request) == "reflector"]


def clean_environment(home):
    """Nothing of the machine's own Claude Code settings."""
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DO_NOT_TRACK")
    quiet += ("PYDANTIC_AI_NO_BANNER", "PYDANTIC_AI_NO_VERSION_CHECK")
    places = {"HOME": str(home), "TMPDIR": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude")}
    return {"PATH": os.defpath, "ACE_EMBEDDINGS": "off", **places, **dict.fromkeys(quiet, "1")}


class Project:
    def __init__(self, root, host=HOST):
        self.host = host
        self.root = root
        self.settings = root / host.settings_file
        self.transcript = root.parent / "session.jsonl"

    @property
    def book(self):
        return Skillbook.open(self.root / ".ace" / "skillbook.db")

    @property
    def installation(self):
        return HookSettings(self.host, self.root).installation()

    def command(self, event):
        return json.loads(self.settings.read_text())["hooks"][event][-1]["hooks"][0]["command"]

    def hook(self, event, *, env=None, wait=True, **fields):
        """Runs the installed command as its host does, and waits for any learner."""
        payload = {"hook_event_name": event, "session_id": "one", "transcript_path": str(self.transcript), **fields}
        options = {"cwd": self.root, "env": {**os.environ, **(env or {})}, "capture_output": True, "text": True}
        done = subprocess.run(self.command(event), shell=True, input=json.dumps(payload), **options)
        assert (done.returncode, done.stderr) == (0, "")
        if wait:
            self.settle()
        return json.loads(done.stdout or "{}")

    def context(self, event, **fields):
        return self.hook(event, **fields).get("hookSpecificOutput", {}).get("additionalContext", "")

    def learners(self):
        words = {"learn", f"--project={self.root}"}
        return [each for each in psutil.process_iter(["cmdline"]) if words <= set(each.info["cmdline"] or ())]

    def settle(self):
        deadline = time.monotonic() + 120
        while self.learners():
            assert time.monotonic() < deadline, "A learner did not exit."
            time.sleep(0.1)

    def claude(self, prompt, *arguments, cwd=None):
        import claude_agent_sdk

        binary = Path(claude_agent_sdk.__path__[0], "_bundled", "claude.exe" if sys.platform == "win32" else "claude")
        fixed = ["--model", "claude-sonnet-4-6", "--output-format", "json", "--allowedTools", "Bash(echo:*)"]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 120, "check": True}
        done = subprocess.run([binary, "-p", prompt, *fixed, *arguments], cwd=cwd or self.root, **options)
        self.settle()
        return json.loads(done.stdout)
