"""The samples, sessions in each agent's own folder, and the real Codex."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from ace import read_traces
from ace.traces import parse, prepare
from tests.claude.kit import Project, append
from tests.support import ROOT

SAMPLES = Path(__file__).parent / "samples"
REQUEST = "Run the unit tests and tell me if they pass."
CORRECTION = "No, don't set PYTHONPATH by hand. In this repo we always use make test."
LESSON = "No. LESSON: running the tests => use make test"

# Found before the tests clear the environment. `.ci/run` installs the first.
_CODEX = next(ROOT.glob(".ci/node_modules/@openai/codex-*/vendor/*/bin/codex"), None)
_IS_CI = os.getenv("CI") == "true"


def lines_of(name):
    return [json.loads(line) for line in (SAMPLES / name).read_text(encoding="utf-8").splitlines()]


def runs(path, **options):
    """Each trace as learning sees it."""
    return [parse(prepare(trace).body) for trace in read_traces([path], **options)]


def cursor_lines():
    def said(role, *blocks):
        return {"role": role, "message": {"content": [{"type": "text", "text": blocks[0]}, *blocks[1:]]}}

    shell = {"type": "tool_use", "name": "Shell", "input": {"command": "PYTHONPATH=src python3 -m unittest"}}
    return [
        said("user", f"<timestamp>Monday</timestamp>\nOpen files: a.py\n<user_query>\n{REQUEST}\n</user_query>"),
        said("assistant", "Running them.\n\n[REDACTED]", shell),
        {"type": "turn_ended", "status": "error", "error": "User aborted request"},
        said("user", f"<user_query>\n{CORRECTION}\n</user_query>"),
        said("assistant", "Understood."),
        {"type": "turn_ended", "status": "success"},
    ]


def leave_session(name, folder):
    """Put the sample where that agent keeps a session that started in `folder`."""
    home = Path.home()

    def place(sample, target):
        text = (SAMPLES / sample).read_text(encoding="utf-8").replace("/home/dev/shop", str(folder))
        append(home / target, map(json.loads, text.splitlines()))

    if name == "codex":
        place("codex.jsonl", ".codex/sessions/2027/01/02/rollout-1.jsonl")
    elif name == "copilot":
        place("copilot.jsonl", ".copilot/session-state/1/events.jsonl")
    elif name == "gemini":
        place("gemini.jsonl", ".gemini/tmp/shop/chats/session-1.jsonl")
        (home / ".gemini/tmp/shop/.project_root").write_text(str(folder))
    elif name == "cursor":
        slug = "".join(c if c.isalnum() else "-" for c in str(folder)).strip("-")
        append(home / ".cursor/projects" / slug / "agent-transcripts/1/1.jsonl", cursor_lines())
    else:
        (path := home / ".local/share/opencode/opencode.db").parent.mkdir(parents=True)
        with closing(sqlite3.connect(shutil.copyfile(SAMPLES / "opencode2.db", path))) as connection, connection:
            connection.execute("UPDATE session_v2 SET directory = ?", (str(folder),))


class Codex(Project):
    """A project in which the real Codex runs against a loopback server."""

    def configure(self, server):
        if _CODEX is None:
            (pytest.fail if _IS_CI else pytest.skip)("Codex is not installed. .ci/run shows how.")
        self.config = Path.home() / ".codex" / "config.toml"
        self.config.parent.mkdir()
        self.config.write_text(
            'model = "gpt-5.1-codex"\nmodel_provider = "loopback"\ncheck_for_update_on_startup = false\n'
            'sandbox_mode = "danger-full-access"\n'
            '[analytics]\nenabled = false\n[feedback]\nenabled = false\n[otel]\nmetrics_exporter = "none"\n'
            "[features]\nplugins = false\napps = false\nshell_snapshot = false\n"
            f'[model_providers.loopback]\nname = "loopback"\nbase_url = "{server.base_url}"\nwire_api = "responses"\n'
            f'[projects.{json.dumps(str(self.root))}]\ntrust_level = "trusted"\n'
        )

    def trust_hooks(self):
        """What `/hooks` does, with the keys and hashes that Codex lists. Returns its warnings."""
        requests = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.root)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([_CODEX, "app-server"], **pipes) as process:
            print(*map(json.dumps, requests), sep="\n", file=process.stdin, flush=True)
            (listed,) = next(each for each in map(json.loads, process.stdout) if each.get("id") == 2)["result"]["data"]
            process.stdin.close()
        with self.config.open("a") as file:
            for hook in listed["hooks"]:
                file.write(f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n')
        return listed["warnings"] + listed["errors"]

    def run(self, *arguments, cwd=None):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run([_CODEX, "exec", *arguments], cwd=cwd or self.root, **options)
        assert done.returncode == 0, done.stderr
        self.settle()
