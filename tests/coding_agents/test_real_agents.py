"""The real Codex and Claude Code on one project, against loopback."""

import pytest

from ace import UpdateBatch, UpdateOperation
from ace.testing import Reply, ToolCall, learning_responder, role_of
from ace_coding_agents.codex_hook import HOST
from tests.claude.kit import MODEL, git, reflections
from tests.coding_agents.kit import LESSON, Codex


@pytest.fixture
def codex(project, server):
    def respond(request):
        if role_of(request) != "agent":
            return learning_responder(request)
        if request.api == "responses" and request.messages[-1].text == "Run the tests.":
            return Reply(tool_calls=[ToolCall("exec_command", {"cmd": "echo 3 broken; exit 3", "login": False})])
        return Reply("Done.")

    server.responder = respond
    git(project.root, "init")
    codex = Codex(project.root, HOST)
    codex.configure(server)
    return codex


def sent(server, run, *arguments, **options):
    """The agent's first request in a run."""
    server.requests.clear()
    run(*arguments, **options)
    return next(request.text for request in server.requests if role_of(request) == "agent")


def test_a_correction_made_in_one_agent_is_in_the_others_next_request(project, codex, server, ace):
    ace("claude", "install", "--model", MODEL)
    assert "/hooks" in ace("codex", "install").err and not ace("codex", "status", "--json").json["works"]
    assert codex.trust_hooks() == []

    codex.run("Run the tests.")
    assert "exec_command (ERROR): Process exited with code 3" in reflections(server)[0]
    codex.run("resume", "--last", LESSON)
    (first,) = project.book.skills()
    assert first.text in sent(server, project.claude, "No. LESSON: adding a package => use pnpm")

    (project.root / "src").mkdir()
    request = sent(server, codex.run, "Add left-pad.", cwd=project.root / "src")
    assert [request.count(skill.text) for skill in project.book.skills()] == [1, 1]
    assert "<ace-skillbook>" not in "".join(reflections(server))
    assert [skill.used_count for skill in project.book.skills()] == [2, 1]

    status = ace("codex", "status", "--json").json
    assert status["works"] and status["last_run"] and status["spend"]["hooks_today"]["requests"]
    assert ace("codex", "import", "--json").json["skipped"] == 3

    ace("sync", "--to", "AGENTS.md"), ace("skills", "add", "Linting", "Use ruff")
    for run in (codex.run, project.claude):
        request = sent(server, run, "No, that is wrong. LESSON: adding a package => use pnpm")
        assert [request.count(skill.text) for skill in project.book.skills()] == [1, 1, 1]
    assert [skill.used_count for skill in project.book.skills()] == [4, 3, 2]


def test_a_large_book_reaches_codex_uncut_and_once(project, codex, server, ace):
    ace("codex", "install")
    with project.book as book:
        skills = [UpdateOperation("ADD", "context", f"topic{n}", ["k"], "word " * 20) for n in range(300)]
        book.apply_update(UpdateBatch("", skills))
    assert "ace-skillbook" not in sent(server, codex.run, "Not trusted yet.")
    codex.trust_hooks()
    start = codex.context("SessionStart")
    missing = next(skill for skill in book.skills() if skill.id not in start)
    request = sent(server, codex.run, f"Fix {missing.issue}")
    assert len(start.encode()) > 9_000 and start in request and missing.text in request
    assert sent(server, codex.run, "resume", "--last", "Go on.").count(start) == 1

    codex.run("-c", "model_auto_compact_token_limit=100", "resume", "--last", "After a compaction.")
    assert server.requests[-1].text.count(start) == 1
    recorded = [(each.task, each.revision) for each in project.book.inbox.records("waiting")]
    assert recorded == [(f"Fix {missing.issue}", 1), ("Go on.", 1), ("After a compaction.", 1)]
