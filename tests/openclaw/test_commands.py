import json
import os

import pytest

from ace import Skillbook
from ace.store import Spend
from ace.testing import ModelServer, learning_responder
from ace_openclaw import Home
from tests.openclaw.kit import DECOY, OLD_SESSION, Session, place
from tests.support import ROOT, requests_of, run_python, start

MODEL = ("--model", "openai:gpt-4o-mini")
IMPORT, SYNC = (("openclaw", command, "--json", *MODEL) for command in ("import", "sync"))


def book(home, agent="main"):
    return Skillbook.open(Home(home).store, agent)


def test_both_forms_are_learned_once_by_every_way_in(ace, server, home):
    place("openclaw-agent.sqlite", Home(home).session_store("main"))
    place("session.jsonl", home / "agents/main/sessions" / f"{OLD_SESSION}.jsonl")
    plan = ace(*IMPORT, "--dry-run").json
    assert plan["waiting"] == 7 and plan["estimate"]["cost"] > 0
    assert not server.requests and not (home / "ace").exists()
    done = ace(*IMPORT).json
    assert done["learned"] == 7 and done["agents"]["main"]["passed_over"] == {"heartbeats": 2, "cron": 1}
    assert not any(DECOY in request.text for request in server.requests)
    count = server.request_count
    assert ace(*IMPORT).json["skipped"] == 7
    again = ace("learn", "-r", home, "--skillbook", Home(home).store, "--book", "main", "--json", *MODEL).json
    assert (again["learned"], again["skipped"], server.request_count) == (0, 7, count)


def test_a_reply_that_comes_after_an_import_reaches_its_turn(ace, server, home):
    session = Session(home).turn("First").turn("Second")
    ace(*IMPORT)
    session.turn("[OpenClaw heartbeat poll]")
    assert ace(*IMPORT).json["learned"] == 0
    server.requests.clear()
    session.add("user", "LESSON: totals => skip refunds")
    assert ace(*IMPORT).json["learned"] == 1
    assert "Second" in requests_of(server, "reflector")[0].text and len(book(home).skills()) == 1
    session.say("Sorry.")
    done = ace(*IMPORT).json
    assert (done["learned"], done["skipped"]) == (1, 2)


def test_agents_have_their_own_books_and_workspaces(ace, server, home, tmp_path):
    (tmp_path / "desk").mkdir()
    agents = f"{{list: [{{id: 'main'}}, {{id: 'work', workspace: {json.dumps(str(tmp_path / 'desk'))}}},]}}"
    (home / "openclaw.json").write_text(f"// mine\n{{agents: {agents}}}")
    Session(home).turn("LESSON: tea => brew it")
    Session(home, "work").turn("LESSON: mail => sign it")
    ace("openclaw", "sync", *MODEL)
    mine, work = (
        (folder / "AGENTS.md").read_text(encoding="utf-8") for folder in (home / "workspace", tmp_path / "desk")
    )
    assert "brew it" in mine and "sign it" not in mine and "sign it" in work and "brew it" not in work


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        ({}, "workspace"),
        ({"defaults": {"workspace": "w"}, "entries": {"main": {}}}, "w"),
        ({"defaults": {"workspace": "w"}, "entries": {"main": {}, "b": {}}}, "w/main"),
        ({"list": [{"id": "main"}, {"id": "b", "default": True}]}, "workspace-main"),
    ],
)
def test_where_the_workspace_is(home, agents, expected):
    (home / "openclaw.json").write_text(json.dumps({"agents": agents}))
    assert Home(home).workspace("main") == home / expected


@pytest.mark.parametrize(("own", "cap"), [(100, None), (9_000, None), (9_990, None), (100, 900)])
def test_sync_keeps_the_users_bytes_and_the_cap(ace, home, own, cap):
    Session(home)
    (home / "openclaw.json").write_text(json.dumps({"agents": {"defaults": {"bootstrapMaxChars": cap}}}))
    for number in range(60):
        book(home).add_skill("context", f"Case {number}", insight="Do the careful thing. " * 4)
    path, text = home / "workspace/AGENTS.md", ("# Mine\r\n" + "🦞" * own + "\r\n").encode("utf-8-sig")
    path.write_bytes(text)
    ace(*SYNC, "--dry-run")
    assert path.read_bytes() == text
    written = ace(*SYNC).json["agents"]["main"]["agents_md"]
    length = len(path.read_bytes().decode().encode("utf-16-le")) // 2
    assert path.read_bytes().startswith(text) and length <= (cap or 20_000)
    assert written["skills"] == path.read_bytes().count(b"- [context") == 60 - written["left_out"]
    assert not written["left_out"] or (cap or 20_000) - length < 400
    assert not ace(*SYNC).json["agents"]["main"]["agents_md"]["changed"]


def test_turns_after_a_sync_name_its_skills_and_do_not_teach_them_again(ace, server, home):
    session = Session(home).turn("Before")
    skill = book(home).add_skill("context", "Tea", insight="Warm the pot.")
    ace(*SYNC)
    session.add("user", "After").call("cat AGENTS.md", (home / "workspace/AGENTS.md").read_text("utf-8")).say("Read.")
    ace(*SYNC)
    records = {record.task: record for record in book(home).inbox.records("learned")}
    assert (records["Before"].skill_ids, records["After"].skill_ids) == ((), (skill.id,))
    assert "Warm the pot" not in json.dumps(book(home).inbox.body(records["After"]))


def test_unattended_with_no_model_it_only_records(ace, server, home):
    Session(home).turn("LESSON: tea => brew it")
    done = ace("openclaw", "import", "--json", status=1)
    assert "No model is named" in done.err and done.json["waiting"] == 1 and not server.requests
    (home / "ace/ace.toml").write_text('[default]\nmodel = "openai:gpt-4o-mini"\n')
    assert ace("openclaw", "import", "--json").json["learned"] == 1


def test_the_working_folders_settings_count_for_nothing(ace, server, home, tmp_path, monkeypatch):
    Session(home).turn("LESSON: tea => boil")
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    with ModelServer(learning_responder) as other:
        (project / ".env").write_text(f"ACE_BASE_URL={other.url}\n")
        (project / "ace.toml").write_text(f'review = true\n[default]\nmodel = "gpt-4o"\nbase_url = "{other.url}"\n')
        assert "is not used" in ace("openclaw", "import", status=1).err
        assert ace(*SYNC, "--skillbook", "own.db", "--workspace", ".").json["learned"] == 1
    assert not other.requests and (project / "own.db").exists() and "boil" in (project / "AGENTS.md").read_text()


def test_unattended_spend_is_bounded(ace, server, home):
    Session(home).turn("Hello")
    book(home, "other").ledger.add(Spend(1, 1, 1, 2.0), model="m", role="reflector", unattended=True)
    assert "$2 a day" in ace(*SYNC, status=1).json["agents"]["main"]["stopped"]
    assert ace(*IMPORT, "--max-cost", 0, status=1).json["waiting"] == 1 and not server.requests
    assert ace(*IMPORT, "--max-cost", 1).json["learned"] == 1


def test_since_and_include(ace, home):
    session = Session(home)
    session.time = "2020-01-01T00:00:00Z"
    session.turn("Old").turn("Old, with a new reply").time = None
    session.turn("New").turn("[cron:1 x] Go")
    assert ace(*IMPORT, "--dry-run", "--since", "2d").json["waiting"] == 2
    assert ace(*IMPORT, "--dry-run", "--since", "2019-06-01", "--include", "cron").json["waiting"] == 4


def test_bad_input(ace, home):
    assert "--state-dir" in ace(*IMPORT, status=2).err
    Session(home)
    assert "7d" in ace(*IMPORT, "--since", "01/02/2026", status=2).err
    assert "It has: main" in ace(*IMPORT, "--agent", "../x", status=2).err
    assert "--workspace" in ace(*SYNC, "--workspace", "missing", status=1).err
    (home / "openclaw.json").write_text(f"{{key: '{DECOY}', oops")
    said = ace(*SYNC, status=1).err
    assert "not JSON5" in said and DECOY not in said


def test_one_broken_agent_does_not_stop_the_others(ace, server, home):
    (path := Home(home).session_store("broken")).parent.mkdir(parents=True)
    path.write_text("not a database" * 100)
    Session(home).turn("Hello")
    done = ace(*IMPORT, status=1).json
    assert done["learned"] == 1 and "Cannot read the sessions" in done["agents"]["broken"]["errors"][0]


def test_one_unreadable_file_hides_no_other_session(ace, server, home):
    Session(home).turn("First").path.with_name("a.jsonl").mkdir()
    done = ace(*IMPORT, status=1)
    assert done.json["learned"] == 1 and "a.jsonl" in done.err


@pytest.mark.parametrize("agents", ["list: 5, defaults: {workspace: 5}", "defaults: {workspace: '~no-such-user'}"])
def test_a_slip_in_the_configuration_is_one_message(ace, home, agents):
    Session(home)
    (home / "openclaw.json").write_text(f"{{agents: {{{agents}}}}}")
    assert "does not exist" in ace(*SYNC, status=1).err


def test_overlapping_runs_and_the_example_learn_each_turn_once(server, home):
    Session(home).turn("One").turn("Two").turn("Three")
    runs = [start("-m", "ace", *SYNC) for _ in range(2)]
    assert sorted(json.loads(run.communicate()[0])["learned"] for run in runs) == [0, 3]
    Session(home).turn("LESSON: tea => brew it")
    script = start(os.fspath(ROOT / "packages/ace-openclaw/examples/import_sessions.py"), MODEL[1])
    assert "brew it" in script.communicate()[0] and len(requests_of(server, "reflector")) == 2  # one for each batch


def test_the_command_module_is_light():
    code = "import sys, ace_openclaw.cli; assert not {'sqlalchemy', 'pydantic_ai', 'zstandard'} & set(sys.modules)"
    assert run_python(code).returncode == 0


def test_the_patterns_of_its_own_ace_toml_are_redacted(home, server, ace):
    (home / "ace").mkdir(exist_ok=True)
    (home / "ace" / "ace.toml").write_text("redact = ['CUST-\\d+']\n")
    Session(home).turn("Refund CUST-4471 in full")
    ace("openclaw", "import", "--model", "openai:gpt-4o-mini")
    sent = "".join(request.text for request in server.requests)
    assert "Refund [REDACTED] in full" in sent and "CUST-" not in sent
