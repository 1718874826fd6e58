"""Logs as people keep them are read as the runs that they hold."""

import csv
import io
import json
import random
import tracemalloc
from pathlib import Path

import pytest

from ace.errors import TraceError
from ace.traces import ReadProblem, parse, prepare, read_traces, render
from tests.traces.test_reading import CHAT, lines, read
from tests.traces.test_rendering import RESPONSES


def table(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), delimiter=separator)
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in rows)
    return text.getvalue()


def under(key):
    return lambda rows: json.dumps({"count": len(rows), key: rows})


def interleaved(groups):
    turns = [index for index, group in enumerate(groups) for _ in group]
    random.Random(0).shuffle(turns)
    rows = list(map(iter, groups))
    return [next(rows[index]) for index in turns]


def talk(n, **ids):
    turns = [("user", f"Task {n}"), ("assistant", "A guess"), ("user", f"No, do {n}")]
    return [{"id": f"{n}-{at}", **ids, "role": role, "content": text} for at, (role, text) in enumerate(turns)]


LAYOUTS = [lines, json.dumps, under("data"), under("runs"), table]


@pytest.mark.parametrize("layout", [*LAYOUTS, under("messages")])
@pytest.mark.parametrize(
    "named",
    [
        lambda n: {"conversation_id": n, "session_id": "all"},
        lambda n: {"Thread ID": f"t{n}"},
        lambda n: {"SESSIONID": f"s{n}"},
        lambda n: {"metadata": {"chatId": f"c{n}"}},
        lambda n: {"gen_ai.conversation.id": f"c{n}"},
    ],
)
def test_rows_with_one_id_are_one_run(layout, named):
    groups = [[*talk(n, **named(n)), {**named(n), "feedback": f"Bad {n}", "success": False}] for n in range(9)]
    runs = sorted(map(parse, read(layout(interleaved(groups)))), key=lambda run: run.task)
    assert [(run.task, run.feedback, run.success) for run in runs] == [
        (f"Task {n}", f"Bad {n}", False) for n in range(9)
    ]
    assert all(f"user: No, do {n}" in render(run) and f"Bad {n}" in render(run) for n, run in enumerate(runs))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "named",
    [lambda n: {"runId": f"r{n}"}, lambda n: {"task_id": 1, "trial": n}, lambda n: {"run_id": "night", "task_id": n}],
)
def test_steps_with_one_id_are_one_run(layout, named):
    def rows(n):
        steps = [{**named(n), "step": at, "action": f"try {n}", "observation": "no"} for at in range(2)]
        return [{**named(n), "task": f"Task {n}"}, *steps, {**named(n), "reward": n % 2}]

    runs = sorted(map(parse, read(layout(interleaved([rows(n) for n in range(4)])))), key=lambda run: run.task)
    assert [(run.task, run.success, run.batch) for run in runs] == [(f"Task {n}", n % 2 == 1, ()) for n in range(4)]
    assert all(render(run).count(f"try {n}") == 2 for n, run in enumerate(runs))


@pytest.mark.parametrize("layout", LAYOUTS[:4])
@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"session_id": "s", "question": f"Q{n}", "answer": "A"},
        lambda n: {"conversation_id": "c", "turn": n, "question": f"Q{n}"},
        lambda n: {"task_id": 0, "trial": n, "reward": 0.0, "traj": CHAT},
        lambda n: {"run_id": "training", "step": n, "prompt": "Add 2 and 2", "completion": "5", "reward": 0},
        lambda n: {"type": "phone_call", "call_id": n, "task": "Book it", "answer": "No"},
        lambda n: {"type": "support_call", "task": f"Task {n}", "output": "x", "feedback": "no"},
        lambda n: {"prompt": f"Q{n}", "message": CHAT[1]},
    ],
)
def test_whole_runs_stay_apart(layout, row):
    rows = [row(n) for n in range(4)]
    assert read(layout(rows)) == rows


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"session_id": "s", "customer said": f"Where is {n}?", "we said": "No idea", "rating": 1},
        lambda n: {"type": "phone_call", "call_id": n, "transcript": "Hello, my order is late"},
        lambda n: {"feedback": f"Always do {n}"},
        lambda n: {"run_id": n, "text": "It refunded the order", "success": False},
        lambda n: {"run_id": n, "action": "refund", "observation": "Too late"},
        lambda n: {"action": "refund", "complaint": "It is late", "success": False},
        lambda n: {"event": "finished", "session_id": "s", "input": "Go", "output": "No", "success": False},
        lambda n: {"user_query": "Go", "message": CHAT[1]},
    ],
)
def test_rows_of_an_unknown_shape_stay_apart(row):
    rows = [row(n) for n in range(4)]
    assert read(lines(rows)) == rows


@pytest.mark.parametrize("layout", [lines, json.dumps])
@pytest.mark.parametrize(
    "rows",
    [
        talk(0),
        [{"event": name, "details": {"session_id": "s"}} for name in ("Start", "Stop")],
        [CHAT[0], CHAT[1] | {"run_id": 1}, CHAT[0], CHAT[1] | {"run_id": 2}],
        [CHAT[0] | {"chat_id": 1}, CHAT[1] | {"chat_id": 1, "task_id": 5}, CHAT[0] | {"chat_id": 1}],
        [each | {"trace_id": f"t{at}"} for at, each in enumerate(talk(0))],
        [each | {"conversation_id": "c", "run_id": at // 2} for at, each in enumerate(talk(0))],
        [CHAT[0] | {"session_id": "s"}, CHAT[1], *CHAT],
        [CHAT[0], CHAT[1] | {"session_id": "s"}, CHAT[0], {"type": "note", "trace_id": "t"}, CHAT[1]],
        [{"type": "meta", "payload": {"id": "s"}}, *({"type": "item", "payload": item} for item in RESPONSES)],
        [{"type": "init", "session_id": "s"}, *({"session_id": "s", "message": each} for each in CHAT)],
    ],
)
def test_one_conversation_is_the_list_of_its_rows(layout, rows):
    assert read(layout(rows)) == [rows]


def test_a_verdict_ends_a_conversation_without_ids():
    rows = [*talk(0), {"feedback": "Wrong", "success": 0}, *talk(1), {"rating": 5}, *talk(2)]
    first, second, third = read(lines(rows))
    assert (parse(first).feedback, parse(first).success) == ("Wrong", False)
    assert '"rating":5' in render(second) and third == talk(2)


@pytest.mark.parametrize("body", [{"messages": CHAT}, {"prompt": "Go", "completion": "No"}])
def test_a_verdict_finds_its_whole_run(body):
    runs = [{"run_id": n, **body} for n in range(3)]
    verdicts = [{"run_id": n, "feedback": f"Bad {n}"} for n in (1, 0, 9)]
    *found, problem = read(lines([verdicts[0], *runs, *verdicts[1:]]))
    assert {run["run_id"]: run.get("feedback") for run in found} == {0: "Bad 0", 1: "Bad 1", 2: None}
    assert problem.line == 6 and "not in this file" in problem.message


def test_a_verdict_beside_a_list_is_kept():
    steps, verdict = (
        {"runs": [{"name": "llm", "out": "a"}, {"name": "tool"}]},
        {"feedback": "Use make", "success": False},
    )
    for run in (steps | verdict, verdict | steps, steps | {"question": "Q"}, steps | {"success": True}):
        assert read(json.dumps(run)) == [run]
    children = {"run_id": "a", "events": [{"type": "start", "run_id": n} for n in range(2)]}
    calls = {"runs": [{"input": "ls", "output": "a.txt"}], "success": True}
    assert read(json.dumps(children)) == [children] and read(json.dumps(calls)) == [calls]
    whole = [{"question": f"Q{n}", "success": True} for n in range(2)]
    assert read(json.dumps({"success": True, "data": whole})) == whole
    assert [run["batch"] for run in read(json.dumps({"runs": whole, "feedback": "Slow"}))] == [{"feedback": "Slow"}] * 2


SPAN = {"id": "b", "traceId": "t", "parentObservationId": "a", "startTime": "2026-01-01", "input": "x", "output": "y"}


@pytest.mark.parametrize("layout", [lines, json.dumps, under("runs"), table])
@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([SPAN | {"parentObservationId": None}, SPAN], "spans"),
        ([{"event": kind, "name": "ls", "content": "a"} for kind in ("tool_call", "tool_result")], "run_id"),
        ([{"step": n, "action": "ls", "observation": "a.txt"} for n in range(3)], "run_id"),
    ],
)
def test_pieces_that_cannot_be_joined_are_refused(layout, rows, reason):
    with pytest.raises(TraceError, match=reason):
        read(layout(rows))
    assert [type(item) for item in read_traces([Path("traces.txt").rename("log.json").parent])] == [ReadProblem]


def test_a_table_however_it_is_saved():
    rows = [{"Question": 'Say "hi",\nthen go', "Ground Truth": [], "Success": "TRUE"}, {"Question": "é", "Success": 0}]
    expected = [
        {"question": 'Say "hi",\nthen go', "ground_truth": [], "success": "TRUE"},
        {"question": "é", "success": "0"},
    ]
    for content in (table(rows), "\ufeffOur runs;;\n\n" + table(rows, ";"), table(rows, "\t").encode("utf-16")):
        assert read(content) == read(content, "runs.csv") == expected
    assert [prepare(run).success for run in expected] == [True, False]
    assert (
        read(table([{"id": 1, "messages": CHAT}, {"id": 1, "messages": repr(CHAT)}]))
        == [{"id": "1", "messages": CHAT}] * 2
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n1,2\n", "needs a column"), ("task,answer\n1,2,3\n", "line 2 has more"), (b"task\n\xe9\n", "UTF-8")],
)
def test_a_bad_table_says_why(content, message):
    with pytest.raises(TraceError, match=message):
        read(content, "runs.csv")


def test_files_that_are_passed_over_are_named(caplog):
    Path("logs/old").mkdir(parents=True)
    for name in ("a.jsonl", "a.jsonl.1", "a.jsonl-20260101", "a.jsonl.bak"):
        Path("logs", name).write_text(json.dumps({"question": name}))
    Path("logs/c.csv").write_text("question\nc.csv\n")
    assert {run["question"] for run in read_traces(["logs"])} == {"a.jsonl", "a.jsonl.1", "a.jsonl-20260101", "c.csv"}
    assert "Passed over: a.jsonl.bak, old/." in caplog.text


@pytest.mark.parametrize("layout", [lines, under("data"), table])
def test_an_interleaved_log_is_never_held_whole(layout):
    rows = [{"chat_id": n % 400, "role": "user", "content": "x " * 5000} for n in range(1600)]
    Path("big.log").write_text(layout(rows))
    tracemalloc.start()
    try:
        assert [len(run) for run in read_traces(["big.log"])] == [4] * 400
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()
