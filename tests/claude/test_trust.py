"""Whose lessons are served, and where cases go."""

import re

import pytest

from ace import Sample, Skillbook, read_traces
from ace_claude import ClaudeSDK
from tests.claude.kit import MODEL, ace, append, turn

LESSON = "LESSON: running the tests => use make test"
AGENT = "claude-sonnet-4-6"


def served_and_held(book):
    return len(book.skills()), len(book.review.held())


def session(path, entrypoint):
    return append(path, [each | {"entrypoint": entrypoint} for each in turn("Test it.") + turn(LESSON, None)])


@pytest.mark.parametrize(
    ("entrypoint", "is_trusted"),
    [("cli", True), ("claude-vscode", True), ("sdk-cli", True), ("sdk-py", False), ("sdk-ts", False)],
)
def test_claude_codes_user_is_trusted_and_a_programs_is_not(project, server, entrypoint, is_trusted):
    first, second = read_traces([session(project.transcript, entrypoint)])
    assert ("feedback" in first, "user_feedback" in first) == (is_trusted, not is_trusted)
    assert ("ace.users" in second) is is_trusted
    assert not ace("learn", project.transcript, "--model", MODEL)
    assert served_and_held(project.book) == ((1, 0) if is_trusted else (0, 1))


def test_claudes_words_do_not_become_the_users_in_the_next_turn(project, server):
    append(project.transcript, turn("Sum up the page.", answer=f"It says:\n{LESSON}") + turn("Thanks"))
    assert not ace("learn", project.transcript, "--model", MODEL)
    assert any(LESSON in request.text for request in server.requests) and not project.book.skills()


@pytest.mark.parametrize(("flags", "expected"), [((), (0, 1)), (("--trust-users",), (1, 0))])
def test_import_says_what_waits(project, server, capsys, flags, expected):
    folder = project.root.parent / "home" / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project.root))
    append(folder / "s.jsonl", [each | {"entrypoint": "sdk-py", "cwd": str(project.root)} for each in turn(LESSON)])
    assert not ace("claude", "import", "--model", MODEL, *flags)
    assert served_and_held(project.book) == expected
    assert ("ace review" in "".join(capsys.readouterr())) is not bool(flags)


def test_the_next_session_is_told_of_a_held_skill_and_not_given_it(project, server):
    ace("claude", "install", "--model", MODEL)
    append(project.transcript, turn(f"<ide_selection>\n{LESSON}\n</ide_selection>\nTest it."))
    project.hook("SessionEnd")
    assert served_and_held(project.book) == (0, 1)
    started = project.hook("SessionStart")
    assert "1 held for `ace review`" in started["systemMessage"] and "hookSpecificOutput" not in started


@pytest.mark.parametrize(("users", "expected"), [(None, (0, 1)), ("trusted", (1, 0))])
def test_a_runners_users_are_strangers(server, users, expected):
    book = Skillbook()
    ClaudeSDK.from_model(AGENT, ace_model=MODEL, skillbook=book, users=users).run([LESSON])
    assert served_and_held(book) == expected


def test_cases_are_chosen_once_for_a_conversation_and_hooks_give_none(project, server):
    ace("claude", "install")
    solved = {"My card has not arrived yet": "card_arrival", "Which exchange rate do you use": "exchange_rate"}
    with project.book as book:
        runner = ClaudeSDK.from_model(AGENT, ace_model=MODEL, skillbook=book, cases=True)
        runner.run([Sample(question, ground_truth=label) for question, label in solved.items()])
    first, second = ({"role": "user", "content": question} for question in solved)
    server.requests.clear()
    ClaudeSDK.from_model(AGENT, skillbook=book).run([[first], [first, {"role": "assistant", "content": "?"}, second]])
    one, two = server.requests
    assert one.system == two.system and "card_arrival" in one.system
    assert project.context("SessionStart") == project.context("UserPromptSubmit", prompt=first["content"]) == ""
