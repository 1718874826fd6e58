import json
import os
from pathlib import Path

import pytest

from ace import Skillbook
from ace.steps.tail import DEFAULT_CONCURRENCY
from ace.testing import ModelServer, Reply, learning_responder
from tests.support import answering, assert_learned_once, run_python, trace, write_traces


@pytest.fixture(autouse=True)
def hosted(server):
    os.environ["ACE_MODEL"] = "gpt-4o-mini"


def counts(result):
    return result.json["learned"], result.json["skipped"], result.json["failed"]


def test_learning_twice_costs_nothing_the_second_time(ace, server):
    path = write_traces("t.jsonl", [trace(1), trace(2), trace(1)])
    first = ace("learn", path)
    assert "use tool1 flag1" in first.out and "2 learned, 1 already known" in first.out and "$0.000" in first.out
    assert "Learning" in first.err
    before = server.request_count
    assert counts(ace("learn", path, "--json")) == (0, 3, 0)
    assert server.request_count == before
    assert counts(ace("learn", path, "--again", "--json")) == (2, 1, 0)
    assert ace("status", "--json").json["spend"]["total"]["requests"] == server.request_count


def test_epochs(ace):
    ace("learn", write_traces("t.jsonl", [trace(1)]), "--epochs", 2)
    assert [source.epoch for source in Skillbook.open().skills()[0].occurrences] == [1, 2]


def test_a_broken_line_is_named_and_the_rest_is_learned(ace):
    Path("t.jsonl").write_text(f"{json.dumps(trace(1))}\n{{oops\n{json.dumps(trace(2))}\n")
    result = ace("learn", "t.jsonl", "--json", status=1)
    assert counts(result) == (2, 0, 1) and "t.jsonl" in result.err and "2" in result.json["problems"][0]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["learn", "empty.jsonl"], "empty"),
        (["learn", "good.jsonl", "missing.jsonl"], "missing.jsonl"),
        (["learn", "good.jsonl", "--skillbook", "good.jsonl"], "not a skillbook"),
        (["import", "good.jsonl"], "not a skillbook"),
        (["import", "missing.json"], "missing.json"),
        (["skills", "list", "--skillbook", "typo.db"], "no skillbook at"),
        (["rollback", "3"], "no skillbook at"),
        (["skills", "show", "x"], "no skillbook at"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(ace, server, arguments, cause):
    Path("empty.jsonl").touch()
    write_traces("good.jsonl", [trace(1)])
    result = ace(*arguments, status=2)
    assert cause in result.err and len(result.err.splitlines()) == 1
    assert sorted(os.listdir()) == ["empty.jsonl", "good.jsonl"] and server.request_count == 0


def test_a_wrong_key_stops_at_once_and_the_traces_wait(ace):
    traces = [trace(n) for n in range(100)]
    with ModelServer(learning_responder, api_key="the-right-key") as strict:
        os.environ.update({**strict.env, "OPENAI_API_KEY": "the-wrong-key"})
        result = ace("learn", write_traces("t.jsonl", traces), "--json", status=1)
        assert (result.json["waiting"], result.json["failed"]) == (100, 0)
        assert strict.request_count <= DEFAULT_CONCURRENCY + 1  # and the probe
        assert result.err.count("refused the key") == 1 and "refused the key" in ace("status").out
        os.environ["OPENAI_API_KEY"] = "the-right-key"
        ace("learn")
    assert_learned_once(Skillbook.open(), traces)


def test_a_missing_key_is_named(ace):
    del os.environ["ANTHROPIC_API_KEY"]
    path = write_traces("t.jsonl", [trace(1)])
    assert "ANTHROPIC_API_KEY" in ace("learn", path, "--model", "claude-sonnet-4-6", status=1).err
    assert Skillbook.open().inbox.counts()["waiting"] == 1


def test_failed_traces_are_listed_and_can_be_retried(ace, server):
    server.responder = answering(
        "reflector", lambda r: "topic1" in r.text and Reply("Against \x1b[2J policy.", status=400)
    )
    assert counts(ace("learn", write_traces("t.jsonl", [trace(1)]), "--json", status=1)) == (0, 0, 1)
    shown = ace("status").out
    assert "policy" in shown and "\x1b" not in shown
    server.responder = learning_responder
    assert counts(ace("learn", "t.jsonl", "--json", status=1)) == (0, 0, 1)
    assert counts(ace("learn", "--retry-failed", "--json")) == (1, 0, 0)


def test_a_dry_run_needs_no_key_and_writes_nothing(ace, server):
    del os.environ["OPENAI_API_KEY"]
    result = ace("learn", write_traces("t.jsonl", [trace(1), trace(2)]), "--dry-run", "--json").json
    assert result["waiting"] == 2 and 0 < result["estimate"]["cost"] < 0.01
    assert os.listdir() == ["t.jsonl"] and server.request_count == 0


def test_a_large_estimate_needs_a_limit_and_the_limit_holds(ace, server):
    path = write_traces("t.jsonl", [trace(n) for n in range(600)])
    costly = ("learn", path, "--model", "claude-opus-4-1")
    assert "--max-cost" in ace(*costly, status=2).err
    assert not Path(".ace").exists() and server.request_count == 0
    result = ace(*costly, "--max-cost", 1, "--json", status=1).json
    assert 0.5 < result["spend"]["cost"] <= 1 and result["learned"] > 10
    assert result["learned"] + result["waiting"] == 600


def test_help_and_import_load_no_model_or_database_library():
    result = run_python("""
        import sys, threading, ace
        from ace.cli import main
        try:
            main(["--help"])
        except SystemExit:
            heavy = {"pydantic", "pydantic_ai", "sqlalchemy", "sqlite3", "openai", "litellm", "numpy", "logfire"}
            print("loaded:", sorted({*heavy, "rich"} & set(sys.modules)), threading.active_count())
    """)
    assert "learn" in result.stdout
    assert result.stdout.endswith("loaded: [] 1\n")


def test_the_estimate_covers_exploring_a_very_long_trace(ace):
    from ace import Reflector

    long = {"question": "Build it.", "log": [f"line {n} of the build" for n in range(30_000)]}
    estimate = ace("learn", write_traces("t.jsonl", [long]), "--dry-run", "--json").json["estimate"]
    assert estimate["input_tokens"] >= Reflector("gpt-4o-mini")._explorer().config.max_tokens
