import os
import shutil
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
        (lambda project: edit(project, sys.executable, "./gone"), "is gone"),
        (lambda project: project.installation.rendering.write_text("[]"), "command fails"),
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


def test_status_runs_no_program_that_a_file_names(project, ace):
    ace("claude", "install")
    edit(project, sys.executable, f"{shutil.which('touch')} -- ran")
    assert "another Python" in ace("claude", "status").out
    git(project.root, "init")
    git(project.root, "add", ".claude")
    assert "git tracks" in ace("claude", "status").out
    assert not (project.root / "ran").exists()
