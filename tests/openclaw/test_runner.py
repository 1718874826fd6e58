import json
import os
import sys
from pathlib import Path

import pytest

from ace import (
    ACEError,
    ACERunner,
    ACEStepContext,
    InputError,
    LoadTracesStep,
    Pipeline,
    Skillbook,
    learning_tail,
    read_traces,
)
from ace.testing import Reply, RunnerContract, ToolCall
from ace.testing.stage import Roles
from ace.traces import prepare
from ace_openclaw import OpenClaw, OpenClawExecuteStep, OpenClawToTraceStep
from ace_openclaw.execute import parse_result
from tests.openclaw.kit import SAMPLES, Session

FAKE = [sys.executable, Path(__file__).with_name("fake_openclaw.py")]


class TestContract(RunnerContract):
    def build(self, stage):
        os.environ["FAKE_MODEL_URL"] = stage.server.base_url
        return OpenClaw.from_roles(command=FAKE, **stage.options)

    def tool_reply(self, stage, use):
        arguments = {"command": use.argument, "prints": use.output, "exits": int(use.fails)}
        return Reply(tool_calls=[ToolCall("exec", arguments)])


def test_a_run_is_not_learned_again_by_an_import(server, home, ace):
    os.environ["FAKE_MODEL_URL"] = server.base_url
    book = Skillbook.open(home / "ace/.ace/skillbook.db", "main")
    with OpenClaw.from_model(ace_model="openai:gpt-4o-mini", command=FAKE, local=True, skillbook=book) as runner:
        runner.run(["--deliver LESSON: a => b"])
    assert len(book.skills()) == 1
    done = ace("openclaw", "import", "--json").json
    assert (done["learned"], done["skipped"], done["waiting"]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("name", "status", "answer"),
    [
        ("local_ok", 0, "The total is 21780."),
        ("old_local_ok", 0, "The total is 21780."),
        ("gateway_ok", 0, "Hello."),
        ("exec_ok", 0, "Hello."),
        ("local_error", 1, ""),
        ("old_local_error", 0, ""),
    ],
)
def test_each_shape_of_output(name, status, answer):
    result = parse_result("task", json.loads((SAMPLES / "cli" / f"{name}.json").read_bytes()), status)
    assert (result.output, result.success) == (answer, bool(answer))
    assert result.session_id and result.error is None if answer else "LLM request failed" in result.error


def test_a_command_that_never_ran_a_turn_is_an_error():
    with pytest.raises(InputError, match="Install OpenClaw"):
        OpenClawExecuteStep(command="no-such-openclaw")
    with pytest.raises(ACEError, match=r"status 1 .* gateway is down"):
        OpenClawExecuteStep(command=[sys.executable, "-c", "raise SystemExit('gateway is down')"])(ACEStepContext("Hi"))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ((SAMPLES / "cli" / "gateway_down.json").read_text(), "Gateway not reachable"),
        ((SAMPLES / "cli" / "unknown_agent.json").read_text(), "Unknown agent id"),
        ('{"runId": "1", "status": "error", "summary": "Queue is full"}', "Queue is full"),
    ],
    ids=["gateway", "agent", "queue"],
)
def test_a_failure_before_the_agent_ran_is_not_learned(home, output, cause):
    Session(home, key="agent:main:main").turn("An earlier task")
    book, roles = Skillbook(), Roles()
    command = [sys.executable, "-c", f"print({output!r}); raise SystemExit(1)"]
    with OpenClaw.from_roles(reflector=roles, skill_manager=roles, command=command, skillbook=book) as runner:
        (result,) = runner.run(["Hi"])
    assert isinstance(result.error, ACEError) and cause in str(result.error)
    assert not roles.traces and not any(book.inbox.counts().values())


def test_a_turn_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr("ace_openclaw.execute.GRACE_SECONDS", 0)
    step = OpenClawExecuteStep(command=[sys.executable, "-c", "import time; time.sleep(600)"], timeout=0.2)
    trace = OpenClawToTraceStep()(step(ACEStepContext("Hi"))).trace
    assert trace["success"] is False and "stopped after 0.2 seconds" in trace["error"] and trace["feedback"] is None


def test_the_offline_pipeline(home):
    book, roles, single = Skillbook(), Roles(), Session(home).turn("Only this")
    runner = ACERunner(Pipeline([LoadTracesStep(), OpenClawToTraceStep(), *learning_tail(roles, roles, book)]), book)
    for path in (SAMPLES / "session.jsonl", SAMPLES / "session.jsonl", single.path, Session(home).path):
        (result,) = runner.run([path])
        assert result.error is None
    assert len(roles.traces) == 2
    assert all(text in json.dumps(roles.traces[0]) for text in ("never count", "19440", "made-up API failure"))
    assert book.inbox.get(prepare(*read_traces([single.path])).identity.uid).state == "learned"


def test_raw_entries_give_the_same_turn(home):
    session = Session(home).turn("Only this")
    entries = [json.loads(line) for line in session.path.read_text().splitlines()]
    converted = OpenClawToTraceStep()(ACEStepContext(None, trace=entries)).trace
    assert prepare(converted) == prepare(*read_traces([session.path]))
