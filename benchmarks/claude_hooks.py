"""The hooks of Claude Code, Codex and Gemini CLI beside a bare Python start: python benchmarks/claude_hooks.py

Each figure is the median wall time of a fresh process, and the hook and the bare start take turns. No model is
named, so the learner reads, redacts and records. `ace-framework` is not measured here, so `peer` is None.
"""

import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from domain import make_rules

from ace import Intake, Skillbook, UpdateBatch, UpdateOperation
from ace.hooks.handover import leave_notice
from ace.hooks.recording import record_turns
from ace.hooks.settings import HookSettings
from ace_claude.hook import HOST as CLAUDE
from ace_coding_agents.codex_hook import HOST as CODEX
from ace_coding_agents.gemini_hook import HOST as GEMINI

ROUNDS = 11
LEARNER_ROUNDS = 3
LEARNER_PAUSE_SECONDS = 2.0
TASK = "Refund the order that is partly paid, and tell the customer the new due date."
TOOL_OUTPUT = "\n".join(f"{when}: {do}" for when, do in make_rules(700, random.Random(1)))


def milliseconds(command, payload=None):
    start = time.perf_counter()
    done = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True, check=True)
    elapsed = (time.perf_counter() - start) * 1_000
    if "a hook failed" in done.stdout:
        raise RuntimeError(f"{shlex.join(command)}: {done.stdout}")
    return elapsed, done.stdout


def row(case, run, rounds=ROUNDS):
    pairs = [(milliseconds([sys.executable, "-c", "pass"])[0], run()) for _ in range(rounds + 1)][1:]
    bare, ace = map(statistics.median, zip(*pairs, strict=True))
    return {"case": case, "unit": "ms", "ace": ace, "peer": None, "bare": bare}


def install(host, folder):
    folder.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("ACE_")}
    command = [sys.executable, "-m", "ace", host.name, "install"]
    subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
    return HookSettings(host, folder).installation()


def add_skills(installation, skills):
    rules = make_rules(skills, random.Random(0))
    with Skillbook.open(installation.store) as book:
        added = [UpdateOperation("ADD", "context", when, when.split()[-2:], do) for when, do in rules]
        book.apply_update(UpdateBatch("", added))


def hook(installation, moment, *, injects, transcript="", session=None):
    event = next(name for name, each in installation.host.events.items() if each == moment)
    payload = {"hook_event_name": event, "session_id": session or str(uuid.uuid4()), "transcript_path": str(transcript)}
    elapsed, output = milliseconds(installation.command(), payload | {"prompt": TASK})
    if ("additionalContext" in output) != injects:
        raise RuntimeError(f"{event} printed {output!r}")
    if moment == "turn end":
        time.sleep(LEARNER_PAUSE_SECONDS)  # so that the learner does not slow the next round
    return elapsed


def claude_turn(output):
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make test"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": output}
    steps = [("user", "Run the tests."), ("assistant", [call]), ("user", [result]), ("assistant", "They pass.")]
    return [{"type": kind, "uuid": str(uuid.uuid4()), "message": {"content": content}} for kind, content in steps]


def codex_turn(output):
    steps = [
        ("event_msg", {"type": "task_started", "turn_id": str(uuid.uuid4())}),
        ("event_msg", {"type": "user_message", "message": "Run the tests."}),
        ("response_item", {"type": "function_call", "call_id": "1", "name": "exec_command", "arguments": "{}"}),
        ("response_item", {"type": "function_call_output", "call_id": "1", "output": output}),
        ("event_msg", {"type": "task_complete"}),
    ]
    return [{"type": kind, "payload": payload} for kind, payload in steps]


def gemini_turn(output):
    call = {"name": "run_shell_command", "status": "success", "resultDisplay": output}
    steps = [{"type": "user", "content": "Run the tests."}, {"type": "gemini", "toolCalls": [call]}]
    return [{"id": str(uuid.uuid4()), **step} for step in steps]


def add_turn(host, path):
    """About 100 KB."""
    lines = {CLAUDE: claude_turn, CODEX: codex_turn, GEMINI: gemini_turn}[host](TOOL_OUTPUT)
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def grow(host, path, megabytes):
    add_turn(host, path)
    while path.stat().st_size < megabytes * 1e6:
        add_turn(host, path)
    return path


def later_prompt(installation, path):
    """Gemini's prompt hook searches the transcript, to see whether the session still has its skills."""
    hook(installation, "prompt", injects=True, session="long")
    path.write_text('"&lt;/ace-skillbook&gt;"\n')
    grow(GEMINI, path, 5)
    return lambda: hook(installation, "prompt", injects=False, transcript=path, session="long")


def after_a_turn(host, folder, megabytes):
    installation = install(host, folder)
    path = grow(host, folder / "session.jsonl", megabytes)
    with Skillbook.open(installation.store) as book:
        record_turns(host, Intake(book), path)

        def run():
            add_turn(host, path)
            before = book.inbox.counts()["waiting"]
            leave_notice(installation, str(path))
            elapsed, _ = milliseconds(installation.command("learn"))
            if book.inbox.counts()["waiting"] != before + 1:
                raise RuntimeError(f"The turn was not recorded: {installation.read('problem')}")
            return elapsed

        return row(f"{host.title}: detached work after a turn, {megabytes} MB session", run, LEARNER_ROUNDS)


def rows_of(host, folder, books):
    small, large, huge = (install(host, each) for each in books)
    add_turn(host, transcript := folder / f"{host.name}.jsonl")
    cases = {
        "session start hook, 1,000 skills": lambda: hook(large, "session start", injects=host.gives_at_start),
        "prompt hook, the book fits": lambda: hook(small, "prompt", injects=not host.gives_at_start),
        "prompt hook, 1,000 skills": lambda: hook(large, "prompt", injects=True),
        "end of turn hook": lambda: hook(large, "turn end", injects=False, transcript=transcript),
    }
    if host is CLAUDE:
        cases["prompt hook, 10,000 skills"] = lambda: hook(huge, "prompt", injects=True)
    if host is GEMINI:
        cases["later prompt hook, 5 MB session"] = later_prompt(small, folder / "later.jsonl")
    rows = [row(f"{host.title}: {case}", run) for case, run in cases.items()]
    return rows + [after_a_turn(host, folder / f"{host.name}-{size}", size) for size in (5, 50)]


def measure(peer_python: str) -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        books = {folder / str(skills): skills for skills in (20, 1_000, 10_000)}
        for project, skills in books.items():
            add_skills(install(CLAUDE, project), skills)
        return [each for host in (CLAUDE, CODEX, GEMINI) for each in rows_of(host, folder, books)]


if __name__ == "__main__":
    for each in measure(""):
        print(f"{each['case']:60} {each['ace']:8.1f} ms  {each['ace'] / each['bare']:6.1f} x a bare start")
