"""Skills that an agent gets from its instructions are not given again by a hook."""

from pathlib import Path

import pytest

from ace import Skillbook, sync
from ace.hooks.instructions import without_repeats
from ace_claude.hook import HOST as CLAUDE
from ace_coding_agents.codex_hook import HOST as CODEX


@pytest.fixture
def book():
    book = Skillbook()
    book.add_skill("context", "Tests", insight="Use tox\n- [x] then rest")
    reworded = book.add_skill("context", "Linting", insight="Use flake8")
    sync(book, "ace-skills", to="AGENTS.md")
    book.update_skill(reworded.id, insight="Use ruff")
    Path("AGENTS.md").write_bytes(Path("AGENTS.md").read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    return book


@pytest.mark.parametrize(
    ("host", "files", "is_read"),
    [
        (CODEX, {}, True),
        (CODEX, {"AGENTS.override.md": "Mine"}, False),
        (CLAUDE, {}, True),
        (CLAUDE, {"CLAUDE.md": "Mine"}, False),
        (CLAUDE, {"CLAUDE.md": "See @AGENTS.md\n"}, True),
        (CLAUDE, {"CLAUDE.local.md": "Mine"}, False),
    ],
)
def test_only_what_the_agent_reads_in_the_same_words_is_left_out(book, host, files, is_read):
    for name, text in {".git": "", **files}.items():
        Path(name).write_text(text)
    given = without_repeats(book.as_prompt(), host, str(Path("src").absolute()))
    assert "Use ruff" in given and given.endswith("</ace-skillbook>")
    assert ("Use tox" not in given) == ("then rest" not in given) == ("AGENTS.md" in given) == is_read


def test_layers_are_given_whole(book):
    Skillbook(book.database, "base").add_skill("context", "Commits", insight="Sign them")
    book.inherit("base")
    assert without_repeats(book.as_prompt(), CODEX, str(Path.cwd())) == book.as_prompt()
