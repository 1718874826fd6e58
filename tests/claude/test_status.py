import json
import os
import sys

import pytest

from tests.claude.kit import MODEL, append, git, turn


def test_status_names_the_book_the_model_and_the_spend(project, server, ace):
    assert "ace claude install" in ace("claude", "status").out
    ace("claude", "install", "--model", MODEL)
    assert "has not run them yet" in ace("claude", "status").out
    append(project.transcript, turn("No. LESSON: running the tests => use make test"))
    project.hook("SessionEnd")
    status = ace("claude", "status", "--json").json
    assert (status["works"], status["model"], status["book"], status["skills"]) == (True, MODEL, "default", 1)
    assert status["last_run"] and status["spend"]["hooks_today"]["requests"] == len(server.requests)
    assert f"{MODEL} at {server.url}" in ace("claude", "status").out


def edit(project, old, new):
    project.settings.write_text(project.settings.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda project: edit(project, sys.executable, "./gone"), "command fails"),
        (lambda project: edit(project, '"Stop"', '"Other"'), "no hook for Stop"),
        (lambda project: os.environ.pop("ANTHROPIC_API_KEY"), "ANTHROPIC_API_KEY"),
        (lambda project: os.environ.update(ACE_CLAUDE_HOOKS="off"), "switches the hooks off"),
        (lambda project: project.installation.write("problem", "The disk is full."), "The disk is full."),
        (
            lambda project: append(project.settings.with_name("settings.json"), [{"disableAllHooks": True}]),
            "disableAll",
        ),
    ],
)
def test_status_says_why_the_hooks_do_not_work(project, server, ace, harm, cause):
    ace("claude", "install", "--model", MODEL)
    harm(project)
    status = ace("claude", "status", "--json").json
    assert not status["works"] and cause in " ".join(status["problems"])


def test_status_does_not_run_what_came_with_the_repository(project, ace):
    ace("claude", "install")
    edit(project, json.dumps(sys.executable)[1:-1], "touch ran --")
    git(project.root, "init")
    git(project.root, "add", "--force", ".claude")
    assert "were not tried" in ace("claude", "status").out and not (project.root / "ran").exists()
