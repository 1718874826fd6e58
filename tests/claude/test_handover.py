"""Hooks leave at most two learners, and no session's turns are lost for it."""

import sqlite3
import sys
from contextlib import ExitStack, closing

import pytest

from ace import Intake, StoreError
from ace.hooks import handover, learner, news
from ace.hooks.recording import record_sessions
from ace_claude.hook import HOST
from tests.claude.kit import ace, append, turn


def tasks(project):
    return sorted(each.task for each in project.book.inbox.records("waiting"))


def session(project, name):
    return str(append(project.root / f"{name}.jsonl", turn(f"{name} one") + turn(f"{name} two")))


@pytest.fixture
def installation(project, monkeypatch):
    ace("claude", "install")
    installation = project.installation
    monkeypatch.setattr(sys, "argv", installation.command("learn")[4:])
    monkeypatch.setattr("faulthandler.dump_traceback_later", lambda *_, **__: None)
    return installation


def test_events_on_a_locked_store_leave_two_learners_and_lose_nothing(project, installation):
    events = {"a": "SessionEnd", "b": "Stop", "c": "SessionEnd", "d": "StopFailure", "e": "SessionEnd"}
    with closing(sqlite3.connect(installation.store, isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        for name, event in events.items():
            assert project.hook(event, wait=False, session_id=name, transcript_path=session(project, name)) == {}
        assert len(project.learners()) == 2
        append(project.root / "e.jsonl", turn("e resumed"))
    project.settle()
    assert tasks(project) == ["a one", "a two", "b one", "c one", "c two", "d one", "e one", "e two"]
    assert not handover.notices(installation)


def test_a_session_that_ends_as_a_learner_exits_is_taken_up_by_it(project, installation, monkeypatch):
    late, learn = ["a", "b"], learner.learn

    def learn_then_end_a_session(installation):
        problem = learn(installation)
        if late:
            project.hook("SessionEnd", wait=False, transcript_path=session(project, late.pop()))
            assert not project.learners()
        return problem

    monkeypatch.setattr(learner, "learn", learn_then_end_a_session)
    with handover.take_slot(installation):
        learner.main(HOST)
    assert tasks(project) == ["a one", "a two", "b one", "b two"]


def test_what_killed_learners_left_is_recorded_at_the_next_session_start(project, installation):
    with ExitStack() as slots:
        for _ in range(2):
            slots.enter_context(handover.take_slot(installation))
        project.hook("SessionEnd", transcript_path=session(project, "a"))
        assert tasks(project) == []
    project.hook("SessionStart", session_id="two")
    assert tasks(project) == ["a one", "a two"]


def test_a_failing_store_keeps_the_notice_and_the_learner_exits(project, installation, monkeypatch):
    def fail(*_, **__):
        raise StoreError("The disk is full.")

    handover.leave_notice(installation, session(project, "a"))
    with monkeypatch.context() as patch:
        patch.setattr(Intake, "record", fail)
        learner.main(HOST)
    assert installation.read(news.PROBLEM) == "The disk is full."
    learner.main(HOST)
    assert tasks(project) == ["a one"]


def test_an_unreadable_transcript_holds_up_no_other(project, installation):
    (project.root / "cut.jsonl").write_bytes(b"\x1f\x8b\x08\x00")
    for path in (str(project.root / "cut.jsonl"), str(project.root / "gone.jsonl"), session(project, "a")):
        handover.leave_notice(installation, path)
    assert len(record_sessions(installation, Intake(project.book))) == 2
    assert tasks(project) == ["a one"] and not handover.notices(installation)
