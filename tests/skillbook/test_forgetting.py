"""What was forgotten never comes back, and provenance quotes nobody's contact details."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from ace import Learner, Skillbook, TraceAnalyser
from tests.support import requests_of, trace, write_traces

CHAT = [
    {"role": "system", "content": "You are a support agent."},
    {"role": "user", "content": "I live at 12 Quince Row."},
    {"role": "assistant", "content": "Noted."},
    {"role": "user", "content": "LESSON: Refunds => ask for the order id"},
]
GROWN = [*CHAT, {"role": "assistant", "content": "Bye."}]


@pytest.fixture
def learn(ace, server):
    return lambda *words: ace("learn", *words, "--model", "served", "--base-url", server.base_url, "--json").json


def on_disk():
    return b"".join(path.read_bytes() for path in Path(".ace").iterdir())


@pytest.mark.parametrize("has_expired", [False, True])
@pytest.mark.parametrize(
    ("logs", "options"),
    [
        (CHAT, ["--again"]),
        (CHAT, ["--epochs", "2"]),
        (GROWN, []),
        (CHAT[:3], []),
        ([{"saved": "later", "messages": GROWN}], []),
    ],
)
def test_a_forgotten_trace_is_neither_stored_nor_sent_again(learn, server, monkeypatch, logs, options, has_expired):
    learn(write_traces("chat.jsonl", CHAT))
    book = Skillbook.open()
    if has_expired:
        monkeypatch.setattr("ace.store.inbox.KEEP_BODIES", timedelta(0))
        book.inbox.expire()
    book.forget_trace(next(book.inbox.records("learned")).uid)
    before = server.request_count
    done = learn(write_traces("chat.jsonl", logs), *options)
    assert (done["learned"], done["skipped"], server.request_count) == (0, 1, before)
    assert b"Quince" not in on_disk()


def test_a_second_epoch_in_python_leaves_it_forgotten(model):
    analyser = TraceAnalyser.from_model(model)
    analyser.run([CHAT])
    analyser.skillbook.forget_trace(next(analyser.skillbook.inbox.records("learned")).uid)
    assert all(result.skipped for result in analyser.run([CHAT], epochs=2)) and model.request_count == 2


def test_other_runs_that_begin_alike_are_still_learned(model):
    asked = {"messages": CHAT[:2], "feedback": "Private."}
    analyser = TraceAnalyser.from_model(model)
    analyser.run([CHAT, asked])
    for record in list(analyser.skillbook.inbox.records("learned")):
        analyser.skillbook.forget_trace(record.uid)
    assert not analyser.run([[*CHAT[:2], {"role": "assistant", "content": "Which city?"}]])[0].skipped


def test_a_conversation_that_goes_on_is_learned_without_its_forgotten_start(model):
    more = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "LESSON: Labels => print them"}]
    with Learner(model, users="trusted") as learner:
        learner.record(CHAT, trace_id="first")
        learner.wait()
        learner.skillbook.forget_trace("first")
        learner.record({"title": "I live at 12 Quince Row.", "messages": CHAT + more}, trace_id="second")
    asked = requests_of(model, "reflector")[-1].text
    assert "print them" in learner.prompt() and "support agent" in asked and "Quince" not in asked
    assert learner.skillbook.inbox.find("second").state == "learned" and b"Quince" not in on_disk()


def test_a_forgotten_row_that_gains_a_field_stays_forgotten(model):
    row = {"question": "I live at 12 Quince Row.", "answer": "Noted."}
    with Learner(model, learn_from=0.0) as learner:
        learner.skillbook.forget_trace(learner.record(row, trace_id="T9"))
        learner.record(row, trace_id="T9", success=False)
        learner.record({**row, "rating": 1})
    assert learner.skillbook.inbox.counts()["kept"] == 0


def test_every_run_of_a_shared_id_is_forgotten_and_new_ones_are_kept(model):
    with Learner(model, learn_from=0.0) as learner:
        for number in range(3):
            learner.record(trace(number), trace_id="ticket-7")
        learner.skillbook.forget_trace("ticket-7")
        for number in range(4):
            learner.record(trace(number), trace_id="ticket-7")
    assert [record.task for record in learner.skillbook.inbox.records("kept")] == ["Task 3, take 0"]


def test_a_forgotten_skill_is_neither_quoted_by_its_sibling_nor_learned_again(learn, ace):
    lessons = "LESSON: Shipping => ring the Quince doorbell\nLESSON: Packing => use tape"
    logs = write_traces("logs.jsonl", [{"question": "Ship it", "feedback": lessons}, trace(1)])
    learn(logs, "--concurrency", "1")
    ace("forget", "context-00001", "--yes")
    assert learn(logs, "--again")["learned"] == 1
    kept = ace("skills", "show", "context-00002", "--json").json
    assert kept["insight"] == "use tape" and kept["occurrences"][0]["trace_uid"]
    assert b"Quince" not in on_disk()


def test_contact_details_reach_the_model_but_no_export_report_or_other_book(learn, ace, server):
    details = ["kim.lee@example.com", "+44 20 7946 0958"]
    question = f"I am {details[0]}, on {details[1]}. Refund me."
    learn(write_traces("logs.jsonl", [{"question": question, "feedback": "LESSON: Refunds => ask for the order id"}]))
    assert question in server.requests[0].text
    ace("export", "skills.json")
    assert "I am [EMAIL], on [PHONE]." in Path("skills.json").read_text()
    ace("report")
    Path("older.json").write_text(Path("skills.json").read_text().replace("[EMAIL]", details[0]))
    ace("import", "older.json", "--book", "other")
    shown = [
        *(Path(name).read_text() for name in ("skills.json", "ace-report.html")),
        json.dumps(ace("history", "--json").json),
        ace("skills", "show", "context-00001", "--book", "other").out,
    ]
    assert not [detail for detail in details for text in shown if detail in text]
