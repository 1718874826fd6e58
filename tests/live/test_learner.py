import asyncio
import os
import threading
import time
from pathlib import Path

import pytest

from ace import Learner, Skillbook, TraceIdentity
from ace.store import Spend
from ace.testing import ScriptedModel
from tests.support import answering, assert_learned_once, requests_of, run_python, trace

SCRIPT = f"""
import os, sys
from ace import Learner
learner = Learner(os.environ.get("NAME", "gpt-4o-mini"))
TRACES = {[trace(n) for n in range(4)]!r}
"""


def test_prompt_record_and_later_feedback(model):
    with Learner(model) as learner:
        assert learner.prompt("anything") == ""
        run = {"question": "Deploy it", "answer": "Done"}
        trace_id = learner.record(run)
        run["answer"] = "changed by the host afterwards"
    assert learner.feedback(trace_id, "LESSON: deploys => ask first, Bearer abc123def456ghi789jkl", success=False)
    assert learner.wait(60)
    prompt = learner.prompt("Deploy it")
    assert "ask first" in prompt and "abc123" not in prompt and "afterwards" not in model.requests[1].text
    again = learner.record(run, prompt=prompt, trace_id="run-2", success=True)
    learner.close()
    record = learner.skillbook.inbox.find(again)
    assert (record.skill_ids, record.success, learner.skillbook.skills()[0].used_count) == (prompt.skill_ids, True, 1)
    assert learner.feedback("no such run", "x") is False
    assert learner.record({**run, "ace.trace_identity": TraceIdentity("app", "9")}) == "9"
    learner.close()


def test_the_async_twins(model):
    async def host():
        learner = Learner(model)
        ids = await asyncio.gather(*(learner.record_async({"question": str(n)}) for n in range(3)))
        assert await learner.feedback_async(ids[1], trace(1)["feedback"])
        await learner.wait_async()
        return await learner.prompt_async("x")

    assert "tool1" in asyncio.run(host())


def test_the_host_never_waits_for_the_model():
    release = threading.Event()
    learner = Learner(ScriptedModel(answering("reflector", lambda _: release.wait(100) and None)))
    traces = [trace(n) for n in range(100)]
    for each in traces:
        learner.record(each, prompt=learner.prompt())
    assert not learner.wait(0.01) and learner.skillbook.skills() == []
    release.set()
    learner.close()
    assert_learned_once(learner.skillbook, traces)


@pytest.mark.parametrize("policy, learned", [("all", 3), ("failures", 1), ("none", 0), (0.0, 0), (1.0, 3)])
def test_which_runs_are_learned(model, policy, learned):
    with Learner(model, learn_from=policy) as learner:
        ids = [learner.record(trace(n), success=success) for n, success in enumerate([True, False, None])]
    assert len(learner.skillbook.skills()) == learned
    assert learner.feedback(ids[0], "Not so.", success=False)
    learner.close()
    assert bool(learner.skillbook.search("tool0", keywords=["topic0"])) == (policy != "none")
    assert (learner.skillbook.inbox.body(learner.skillbook.inbox.find(ids[2])) is None) == (policy == "none")


def test_the_daily_limit_stops_learning_and_says_so(model, caplog):
    Skillbook.open(name="other").ledger.add(Spend(unpriced_tokens=1_999_900), model="m", role="r", unattended=True)
    with Learner(model) as learner:
        learner.record(trace(1))
    assert (model.request_count, learner.skillbook.inbox.counts()["waiting"]) == (0, 1)
    assert "limit of $2 a day" in caplog.text
    Learner(model, daily_limit=3).close()
    assert len(learner.skillbook.skills()) == 1


def test_tenants_at_once_share_the_daily_limit(server):
    server.latency = 0.5
    learner = Learner("gpt-4o", skillbook="book.db", daily_limit=0.02, dedupe=False)
    for number in range(12):
        learner.for_book(f"tenant{number}").record({"question": " ".join(f"w{number}x{n}" for n in range(400))})
    learner.wait()
    assert 0 < learner.skillbook.ledger.unattended_today().cost <= 0.02


def test_a_run_that_is_recorded_again_uses_its_skills_once():
    book = Skillbook()
    book.add_skill("context", "Any task", insight="Be brief.")
    with Learner(skillbook=book) as learner:
        for _ in range(3):
            learner.record({"question": "Go"}, prompt=learner.prompt(), trace_id="one")
    assert book.skills()[0].used_count == 1


def test_with_no_model_it_records_and_warns_once(caplog):
    learner = Learner()
    for number in range(2):
        learner.record(trace(number))
        learner.wait()
    assert learner.skillbook.inbox.counts()["waiting"] == 2 and caplog.text.count("No learning model") == 1


def test_disabled_touches_nothing(model, monkeypatch):
    monkeypatch.setenv("ACE_DISABLED", "1")
    with Learner(model) as learner:
        assert learner.prompt() == "" and learner.feedback(learner.record(trace(1)), "x") is False
    assert os.listdir() == []


def test_a_broken_store_or_trace_is_logged_and_never_raised(model, caplog):
    Path("bad.db").write_text("not a database" * 20)
    deep = []
    for _ in range(5000):
        deep = [deep]
    with Learner(model, skillbook="bad.db") as learner:
        assert learner.prompt() == "" and learner.record(trace(1)) and learner.record(deep)
    assert "This run gets no skills" in caplog.text and caplog.text.count("Could not record") == 2


def test_tenants_share_no_lessons(model):
    with Learner(model) as learner:
        learner.for_book("a").record(trace(1))
    assert "tool1" in learner.for_book("a").prompt()
    assert learner.for_book("b").prompt() == learner.prompt() == ""


def test_two_learners_on_one_book_pay_once():
    model = ScriptedModel(answering("reflector", lambda _: time.sleep(0.05)))
    learners, traces = [Learner(model), Learner(model)], [trace(n) for n in range(20)]
    for number, each in enumerate(traces):
        learners[number % 2].record(each)
    [learner.close() for learner in learners]
    assert_learned_once(learners[0].skillbook, traces)
    assert sum(request.text.count("<ace-run") for request in requests_of(model, "reflector")) == 20


@pytest.mark.parametrize("name", ["gpt-4o-mini", "claude-sonnet-4-6", "hosted_vllm/any"])
def test_a_script_that_exits_right_after_a_run_has_learned(server, name):
    by_name = {key: value.replace("127.0.0.1", "localhost") for key, value in server.env.items()}
    by_name["HOSTED_VLLM_API_BASE"] = server.base_url
    result = run_python(SCRIPT + "learner.record(TRACES[0])", {**by_name, "NAME": name})
    assert result.returncode == 0 and "finishing learning" in result.stderr
    assert len(Skillbook.open().skills()) == 1, result.stderr


def test_a_runner_that_did_not_wait_finishes_at_exit(server):
    code = "import ace; ace.TraceAnalyser.from_model('gpt-4o-mini', skillbook=ace.Skillbook.open())"
    result = run_python(f"{code}.run([{trace(1)!r}], wait=False)")
    assert len(Skillbook.open().skills()) == 1, result.stderr


def test_what_a_killed_process_left_is_learned_by_the_next(server):
    run_python(SCRIPT + "learner.wait(); learner.record(TRACES[0]); os._exit(9)")
    assert Skillbook.open().inbox.counts()["waiting"] == 1
    run_python(SCRIPT + "learner.prompt('another task')")
    assert len(Skillbook.open().skills()) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("before", ["learner.wait()", "import time; time.sleep(0.6)"])
def test_it_works_after_a_fork(server, before):
    code = f"""
learner.record(TRACES[0])
{before}
for number in (1, 2):
    if os.fork() == 0:
        learner.record(TRACES[number], prompt=learner.prompt())
        os._exit(0 if learner.wait(100) and f"tool{{number}}" in learner.prompt() else 1)
learner.record(TRACES[3])
assert [os.wait()[1], os.wait()[1]] == [0, 0]
"""
    result = run_python(SCRIPT + code)
    assert result.returncode == 0, result.stderr
    assert_learned_once(Skillbook.open(), [trace(n) for n in range(4)])


def test_the_configuration_is_that_of_the_folder_where_it_was_built(server, tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/ace.toml").write_text('[default]\nmodel = "gpt-4o-mini"\n')
    monkeypatch.chdir(tmp_path / "app")
    with Learner() as learner:
        monkeypatch.chdir(tmp_path)
        learner.record(trace(1))
    assert len(learner.skillbook.skills()) == 1


def test_a_bad_name_for_a_tenants_book_is_only_logged(model, caplog):
    assert Learner(model, skillbook=Skillbook()).for_book("a\nb").prompt("Task") == ""
    assert "printable" in caplog.text


def test_a_secret_of_dotenv_is_redacted_from_the_very_first_trace(server):
    Path("ace.toml").write_text('[default]\nmodel = "gpt-4o-mini"\n')
    Path(".env").write_text("DB_PASSWORD=marmalade-otter-77\n")
    with Learner() as learner:
        learner.record({"question": "Log in with marmalade-otter-77"})
    assert "Log in with [REDACTED]" in server.requests[0].text
