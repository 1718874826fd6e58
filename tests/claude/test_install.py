import json
import re
import shutil
import subprocess
import sys

import pytest

from ace_claude.settings import EVENTS
from tests.claude.kit import MODEL, ace, append, git, reflections, turn

OWN = '\ufeff{\r\n\t"permissions": {"allow": ["é"]},"hooks":{"Stop":[{"hooks":[{"type":"command","command":"true"}]}]}}'


def write_settings(project, text):
    project.settings.parent.mkdir(exist_ok=True)
    project.settings.write_bytes(text.encode())


def test_install_merges_is_idempotent_and_is_undone_byte_for_byte(project):
    write_settings(project, OWN)
    assert ace("claude", "install", "--model", MODEL) == 0
    installed = project.settings.read_bytes()
    values = json.loads(installed)
    assert values["permissions"] == {"allow": ["é"]} and set(values["hooks"]) == set(EVENTS)
    assert len(values["hooks"]["Stop"]) == 2
    assert ace("claude", "install", "--model", MODEL) == ace("claude", "install") == 0
    assert project.settings.read_bytes() == installed
    ace("claude", "install", "--model", "local")
    assert project.installation.model == "local" and len(json.loads(project.settings.read_text())["hooks"]["Stop"]) == 2
    assert ace("claude", "uninstall") == ace("claude", "uninstall") == 0
    assert project.settings.read_bytes() == OWN.encode()


def test_uninstall_removes_a_file_that_it_made_but_keeps_later_edits(project):
    ace("claude", "install")
    ace("claude", "uninstall")
    assert not project.settings.parent.exists()
    ace("claude", "install")
    write_settings(project, json.dumps({**json.loads(project.settings.read_text()), "model": "opus"}))
    ace("claude", "uninstall")
    assert json.loads(project.settings.read_text()) == {"model": "opus"}


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": ["x"]}}'])
def test_settings_that_do_not_parse_are_untouched(project, text, capsys):
    write_settings(project, text)
    assert ace("claude", "install") == ace("claude", "uninstall") == 2
    assert project.settings.read_text() == text and "It is unchanged" in capsys.readouterr().err


def test_a_server_named_by_a_pulled_config_is_refused(project, server):
    (project.root / "ace.toml").write_text(f'[default]\nmodel = "{MODEL}"\nbase_url = "{server.url}"\n')
    git(project.root, "init")
    git(project.root, "add", "ace.toml")
    assert ace("claude", "install") == 2 and not project.settings.exists()
    git(project.root, "rm", "--cached", "ace.toml")
    assert ace("claude", "install") == 0 and project.installation.base_url == server.url


def test_a_password_never_reaches_the_command_line(project, server):
    assert ace("claude", "install", "--model", MODEL, "--base-url", server.url.replace("//", "//me:pw@")) == 2
    assert ace("claude", "install", "--model", MODEL) == 0
    assert "dummy-loopback-key" not in project.settings.read_text()


def test_a_moved_project_is_told_and_follows_a_new_install(project, monkeypatch):
    ace("claude", "install", "--model", MODEL)
    moved = type(project)(shutil.move(project.root, project.root.with_name("moved")))
    assert "ace claude install" in moved.hook("SessionStart")["systemMessage"] and not project.root.exists()
    monkeypatch.chdir(moved.root)
    ace("claude", "install")
    assert (moved.installation.store, moved.installation.model) == (moved.book.database.path, MODEL)


def test_import_takes_this_projects_sessions_and_shows_the_cost_first(project, server, capsys):
    assert ace("claude", "import") == 2
    for cwd in (project.root, project.root / "src", project.root.with_name(project.root.name + "-old")):
        folder = "".join(c if c.isalnum() else "-" for c in str(cwd))
        lines = [each | {"cwd": str(cwd)} for each in turn(f"Work in {cwd.name}.")]
        append(project.root.parent / "home/.claude/projects" / folder / "s.jsonl", lines)
    ace("claude", "install", "--model", MODEL)
    capsys.readouterr()
    assert ace("claude", "import", "--dry-run") == 0
    assert "Would learn 2 traces" in capsys.readouterr().out and not server.requests
    assert ace("claude", "import") == ace("claude", "import") == 0
    assert re.search(r"To learn: 2 traces, .*\$", capsys.readouterr().err) and len(reflections(server)) == 2


@pytest.mark.parametrize(
    ("module", "allowed"), [("ace_claude.hook", {"ace_claude"}), ("ace_claude.cli", {"ace_claude", "ace"})]
)
def test_entry_points_load_nothing_heavy(module, allowed):
    first = "import ace.cli" if "ace" in allowed else ""
    code = f"import sys\n{first}\nold = set(sys.modules)\nimport {module}\nprint(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names <= allowed
