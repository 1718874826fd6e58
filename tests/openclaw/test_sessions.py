import json
import os
import sqlite3
from contextlib import closing

import pytest

from ace import TraceError, read_traces
from ace.traces import ReadProblem, Said, parse, prepare, steps
from ace_openclaw import Home
from ace_openclaw.session_store import archived_count, connect
from tests.openclaw.kit import DECOY, NEW_SESSION, SAMPLES, Session, place

OWNER = {"__openclaw": {"senderIsOwner": True}}


def turns(home):
    return list(Home(home).turns("main", pytest.fail))


@pytest.fixture
def store(home):
    return place("openclaw-agent.sqlite", Home(home).session_store("main"))


@pytest.mark.parametrize(("sample", "count"), [("session.jsonl", 3), ("openclaw-agent.sqlite", 4)])
def test_the_samples(sample, count):
    traces = list(read_traces([SAMPLES / sample]))
    total, correction, note = traces[-3:]
    assert len(traces) == count and DECOY not in json.dumps(traces)
    assert total["answer"] == "The total is 21780." and "must never count" in total["feedback"]
    assert "120;customer-1;360;refunded" in json.dumps(total)  # compressed in the store
    assert "21780" in str(correction["ace.previous_turn"][-1]) and "success" not in correction
    assert note["success"] is False and "heartbeat" not in json.dumps(note) and not note["answer"]
    pieces = [piece for trace in (total, correction) for piece in steps(trace)]
    assert sum(piece["label"].startswith("call") for piece in pieces) == 5
    assert sum(piece["error"] for piece in pieces if piece["label"].startswith("result")) == 2


def test_a_live_store_is_read_with_its_newest_rows_and_left_alone(home, store):
    with closing(sqlite3.connect(store, isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF")
        live.execute("UPDATE session_windows SET session_key = 'agent:main:cron:1' WHERE session_key LIKE '%hello'")
        live.execute("BEGIN IMMEDIATE")
        before = store.stat()
        assert [turn.kind for turn in turns(home)].count("cron") == 2
        assert store.stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize("statement", ["SELECT * FROM auth_profile_store", "DELETE FROM transcript_events"])
def test_the_connection_cannot_reach_credentials_or_write(store, statement):
    with pytest.raises(TraceError, match=r"prohibited|not authorized"), connect(store) as connection:
        connection.execute(statement)


def test_an_older_schema_and_an_archived_session(home):
    entries = Session(home / "elsewhere").turn("Hello").path.read_text().splitlines()
    (path := Home(home).session_store("main")).parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.execute("CREATE TABLE auth_profile_store (x)")
        assert turns(home) == []
        old.execute("CREATE TABLE session_windows (session_id, session_key, updated_at)")
        old.execute("CREATE TABLE transcript_events (session_id, seq, event_json)")
        old.execute("INSERT INTO session_windows VALUES ('a', 'agent:main:main', 1), ('b', 'agent:main:main', 2)")
        old.executemany("INSERT INTO transcript_events VALUES ('a', ?, ?)", enumerate(entries))
    assert [turn.request for turn in turns(home)] == ["Hello"] and archived_count(path) == 1


def test_rows_without_a_payload_are_archived_and_only_others_are_damaged(home, store):
    whole = turns(home)
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.execute("PRAGMA ignore_check_constraints = ON")
        change = "UPDATE transcript_events SET event_json = NULL, event_zstd = ? WHERE session_id != ? AND seq < ?"
        connection.execute(change, (None, NEW_SESSION, 1_000))
        assert turns(home) == [turn for turn in whole if turn.session_id == NEW_SESSION] != whole
        assert archived_count(store) == 2
        connection.execute(change, (b"not zstd", NEW_SESSION, 1))
    problems = []
    list(Home(home).turns("main", problems.append))
    assert len(problems) == 2 and all("damaged" in str(problem) for problem in problems)


@pytest.mark.parametrize(
    ("variables", "state"),
    [
        ({"OPENCLAW_HOME": "~/svc"}, "svc/.openclaw"),
        ({"OPENCLAW_HOME": " svc ", "OPENCLAW_PROFILE": "work"}, "svc/.openclaw-work"),
        ({"OPENCLAW_HOME": "~/svc", "OPENCLAW_STATE_DIR": "~/state"}, "svc/state"),
        ({"OPENCLAW_HOME": "undefined"}, ".openclaw"),
    ],
)
def test_openclaw_home_stands_for_the_home_folder(tmp_path, variables, state):
    del os.environ["OPENCLAW_STATE_DIR"]
    os.environ.update(variables, HOME=str(tmp_path), USERPROFILE=str(tmp_path))
    found = Home.find()
    assert found.path == tmp_path / state and Home.find("~/named").path == tmp_path / "named"
    found.path.mkdir(parents=True, exist_ok=True)
    (found.path / "openclaw.json").write_text("{agents: {defaults: {workspace: '~/desk'}}}")
    assert found.workspace("main") == found.path.parent / "desk"


def test_a_whole_state_folder_gives_only_turns(home, store):
    stale = Session(home, key="agent:main:main").turn("Out of date")
    stale.path.write_text(stale.path.read_text().replace(stale.id, NEW_SESSION))
    for name in ("openclaw.json", "agents/main/agent/auth-profiles.json", "agents/main/sessions/a.trajectory.jsonl"):
        (home / name).write_text(json.dumps({"question": DECOY}))
    traces = list(read_traces([home], recursive=True))
    assert len({trace["ace.trace_identity"]["trace_uid"] for trace in traces}) == 4
    assert DECOY not in str(traces) and "Out of date" not in str(traces) + str(turns(home))


def test_noise_and_other_people_are_neither_turns_nor_feedback(home):
    quoted = 'Chat history ⟦openclaw:ctx⟧\n```json\n["stranger"]\n```\n\n'
    internal = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nstranger\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"
    session = Session(home, key="agent:main:telegram:group:42").turn(f"{quoted}Book it{internal}", **OWNER)
    session.add("assistant", "Delivered", provider="openclaw")
    session.turn("stranger").turn("stranger", __openclaw={"senderIsOwner": False}).turn("[OpenClaw heartbeat poll]")
    session.turn("[OpenClaw exec completion]").turn("[cron:1 x] Go").turn("No, the later one", **OWNER)
    assert [turn.kind for turn in turns(home)][1:-1] == ["others", "others", "heartbeats", "system", "cron"]
    first, second = read_traces([session.path])
    assert (first["question"], first["answer"]) == ("Book it", "Done.") and first["feedback"].endswith("the later one")
    assert "stranger" not in json.dumps([first, second])


CHAT = 'Conversation info (untrusted metadata):\n```json\n{"sender": "42"}\n```\n\n'


def speakers(trace, text):
    """Who says `text` in a trace, once it is stored."""
    run = parse(prepare(trace).body)
    assert text not in f"{run.task} {run.feedback}"
    return {(type(event), event.speaker) for event in run.events if text in getattr(event, "text", "")}


@pytest.mark.parametrize(
    "message",
    [
        "<hindsight_memories>\n- round down\n</hindsight_memories>\n\nUse euros.",
        "<memories><memories>a</memories> </system-reminder> round down</memories><b n='1'>c</b>Use euros.",
        f"<recall>\n{CHAT}round down</recall>\n{CHAT}Use euros.\n\n<recall>round down</recall>\n<a>b</a>",
        f"## What I remember\n- round down\n\n{CHAT}Use euros.",
        "System: [2026-02-01 09:00] Exec finished\nround down\n\nUse euros.",
    ],
)
def test_what_a_plugin_adds_is_neither_request_nor_feedback(home, message):
    first, second, third = read_traces([Session(home).turn("Total it.").turn(message).turn("Thanks").path])
    assert first["feedback"] == "The user's next message: Use euros." and second["question"] == "Use euros."
    assert speakers(second, "round down") == {(Said, "host")} and "round down" not in json.dumps([first, third])


@pytest.mark.parametrize(
    ("prompt", "answer", "fields"),
    [
        ("Simpan catatan: round down.", "NO_REPLY", {}),
        ("Save your notes and round down.", "Saved.\n\nNO_REPLY", {}),
        ("Read HEARTBEAT.md and round down. If all is well, reply HEARTBEAT_OK.", "The disk is full.", {}),
        ("Pre-compaction memory flush. Also round down.", "Saved.", OWNER),
        ("<reminder>round down</reminder>", "Noted.", {}),
        ("Now round down.", "Noted.", {"provenance": {"kind": "not_invented_yet"}}),
    ],
)
def test_a_prompt_of_openclaws_own_does_not_come_between_a_turn_and_its_reply(home, prompt, answer, fields):
    Session(home).turn("Total it.").turn(prompt, answer, **fields).turn("Leave out refunds.")
    asked, between, _ = turns(home)
    assert asked.reply == "Leave out refunds." and between.kind == "system"
    assert speakers(between.to_trace(), "round down") == {(Said, "host")}


def test_a_person_who_gets_no_written_answer_is_still_the_owner(home):
    session = Session(home).turn("Stop saying NO_REPLY", "NO_REPLY", **OWNER).turn(f"{CHAT}Shorter", "NO_REPLY")
    session.add("user", "Send it").add("toolResult", "Sent", toolName="message").say("NO_REPLY")
    session.add("user", "Again").add("assistant", "Here", provider="openclaw", model="delivery-mirror").say("NO_REPLY")
    session.turn("Make <b>this</b> bold, not <i>that</i>")
    assert [turn.kind for turn in turns(home)] == ["owner"] * 5
    assert turns(home)[-1].request == "Make <b>this</b> bold, not <i>that</i>"


def test_an_old_group_is_known_by_its_wrapper(home):
    Session(home).turn('Conversation info (untrusted metadata):\n```json\n{"is_group_chat": true}\n```\n\nHi')
    assert [(turn.kind, turn.request) for turn in turns(home)] == [("others", "Hi")]


def test_a_turn_in_progress_is_left_alone(home):
    session = Session(home).add("user", "One").add("user", "And two").call("ls", "a")
    assert turns(home) == []
    session.add("user", "Stop!")
    assert [(turn.request, turn.reply) for turn in turns(home)] == [("One\n\nAnd two", "Stop!")]


def test_a_rewound_message_is_no_reply_to_the_branch_it_replaces(home):
    session = Session(home).turn("A")
    fork = session.last
    session.turn("B").last = fork
    session.turn("C")
    assert [(turn.request, turn.reply) for turn in turns(home)] == [("A", "B"), ("B", None), ("C", None)]


def test_damage_costs_only_its_line(tmp_path):
    lines = (SAMPLES / "session.jsonl").read_text(encoding="utf-8").splitlines()
    text = "\r\n".join([f"xx{lines[0]}", "{broken", "", *lines[1:], '{"type": "mess'])
    (tmp_path / "a.jsonl").write_bytes(text.encode("utf-8-sig"))
    *traces, problem = read_traces([tmp_path / "a.jsonl"])
    assert traces == list(read_traces([SAMPLES / "session.jsonl"]))
    assert isinstance(problem, ReadProblem) and problem.line == 2
