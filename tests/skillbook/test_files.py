import json
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from ace import InputError, Skillbook, SkillbookFormatError, StoreError, TraceAnalyser, TraceReference
from ace.store import migrations
from tests.support import trace

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize("name", ["support-desk", "coding-agent", "empty"])
def test_files_of_ace_framework_come_back_whole(book, name):
    original = json.loads((FILES / f"{name}.json").read_text(encoding="utf-8"))
    book.import_file(FILES / f"{name}.json").save_to_file("out.json")
    saved = json.loads(Path("out.json").read_text(encoding="utf-8"))
    for skill in saved["skills"].values():
        assert skill.pop("pinned") is False and skill.pop("uid")
    assert saved == original


def test_earlier_layouts_keep_counters_and_provenance():
    old = {"section": "Git Hygiene", "content": "Commit small", "helpful": 3, "harmful": 1, "status": "invalid"}
    old |= {"justification": "It eases review", "sources": [{"sample_question": "q", "epoch": 1, "sample_id": "s1"}]}
    skill = Skillbook.from_dict({"bullets": {"git-00003": old}, "next_id": 3}).get_skill("git-00003")
    assert (skill.section, skill.keywords, skill.insight) == ("context", ["git_hygiene"], "Commit small")
    assert (skill.helpful_count, skill.harmful_count, skill.active) == (3, 1, False)
    assert skill.occurrences[0].trace_uid == "legacy:s1" and skill.occurrences[1].learning_text == "It eases review"


def test_places_in_a_run_survive_the_store_and_an_export(ace):
    place = {"step_indices": [2, 3], "text_excerpt": "git push -f"}
    source = {"sample_id": "s1", "trace_refs": [{**place, "span_ids": [], "json_path": None}]}
    Path("old.json").write_text(json.dumps({"skills": {"git-00001": {"content": "Do not force", "sources": [source]}}}))
    ace("import", "old.json")
    assert ": git push -f\n  Where: step indices [2, 3]" in ace("skills", "show", "git-00001").out
    exported = Skillbook.loads(ace("export", "-").out)
    assert exported.get_skill("git-00001").occurrences[0].trace_refs == (TraceReference(**place),)


@pytest.mark.parametrize("newline, encoding", [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_playbooks(newline, encoding):
    lines = ["My playbook", "", "## HARD RULES:", "[shr-00001] helpful=4 harmful=1 :: Café first.", "", "## CODE"]
    lines += ["[code-00002] Page so:", "```", "# loop", "```"]
    Path("p.txt").write_bytes(newline.join(lines).encode(encoding))
    first, second = Skillbook.load_from_file("p.txt").skills()
    assert (first.insight, first.keywords, first.helpful_count) == ("Café first.", ["hard_rules"], 4)
    assert second.insight == "Page so:\n```\n# loop\n```"


def test_import_adds_once_and_never_takes_an_id(book):
    mine = book.add_skill("context", "Mine", insight="Stays")
    book.import_file(FILES / "coding-agent.json")
    version = book.version
    book.import_file(FILES / "coding-agent.json")
    assert (book.version, len(book.skills(True)), book.get_skill(mine.id)) == (version, 6, mine)
    assert book.get_skill("context-00006").issue == "Tests were run from the wrong folder."


def test_replacing_can_be_undone_with_counters_and_provenance(book):
    before = book.import_file(FILES / "support-desk.json").skills()
    book.import_file(FILES / "coding-agent.json", replace=True)
    offered = Skillbook.load_from_file(FILES / "coding-agent.json").skills()
    assert [replace(skill, id="") for skill in book.skills()] == [replace(skill, id="") for skill in offered]
    book.rollback(1)
    assert [(s.to_llm_dict(), s.occurrences) for s in book.skills()] == [
        (s.to_llm_dict(), s.occurrences) for s in before
    ]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "empty"),
        ('{"skills": {"a": {"content": "x", "sources": [{"trace_refs": [{"step_indices": 3}]}]}}}', "step_indices"),
        ("[1, 2]", "neither"),
        ('{"a": 1}', "not a skillbook"),
        ('{"skills":\n{', "line 2"),
        ('{"schema_version": "3", "skills": {}}', "newer"),
        ('{"skills": {"a": {"issue": "i", "insight": "x", "helpful_count": "many"}}}', "skill a"),
    ],
)
def test_a_bad_file_names_its_fault_and_changes_nothing(book, content, cause):
    Path("bad.json").write_text(content)
    with pytest.raises(SkillbookFormatError, match=cause):
        book.import_file("bad.json")
    assert book.version == 0


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["epoch", "relation", "trace_refs", "span_ids"]), inner)
    ),
    max_leaves=4,
)
names = st.sampled_from(["section", "issue", "insight", "keywords", "occurrences", "active", "helpful", "created_at"])


@settings(max_examples=300, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(names, anything, max_size=2))
def test_any_entry_loads_or_is_refused_clearly(damage):
    with suppress(SkillbookFormatError):
        book = Skillbook.from_dict({"skills": {"a": {"issue": "i", "insight": "x", **damage}}})
        assert Skillbook.loads(book.dumps()).as_prompt() == book.as_prompt()


@pytest.mark.skipif(os.name == "nt", reason="no POSIX permissions")
def test_the_default_store_is_private_and_ignored_by_git():
    Skillbook.open().add_skill("context", "a", insight="b")
    assert Path(".ace/.gitignore").read_text() == "*\n"
    assert all(path.stat().st_mode & 0o077 == 0 for path in [Path(".ace"), *Path(".ace").glob("skillbook*")])


def make_database(*statements):
    with closing(sqlite3.connect("s.db")) as connection, connection:
        for statement in statements:
            connection.execute(statement)


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: Path("s.db").write_text('{"skills": {}}' * 20), "ace import"),
        (lambda: make_database("create table mine(a)"), "another program"),
        (
            lambda: make_database("create table ace_migrations(number)", "insert into ace_migrations values (99)"),
            "newer",
        ),
    ],
)
def test_what_is_not_our_store_is_left_untouched(make, cause):
    make()
    before = Path("s.db").read_bytes()
    with pytest.raises(SkillbookFormatError, match=cause):
        Skillbook.open("s.db")
    assert Path("s.db").read_bytes() == before and os.listdir() == ["s.db"]


def test_an_older_store_gets_each_upgrade_once(monkeypatch):
    from ace.store import SqliteDatabase

    Skillbook.open("s.db").add_skill("context", "a", insight="b")
    upgrade = [lambda connection: connection.exec_driver_sql("create table later(a)")]
    monkeypatch.setattr(migrations, "UPGRADES", [*migrations.UPGRADES, *upgrade])
    for _ in range(2):
        book = Skillbook(SqliteDatabase(Path("s.db").resolve()))
    with book.database.read() as connection:
        assert connection.exec_driver_sql("select count(*) from later").scalar() == 0
    assert len(book.skills()) == 1


def test_a_full_disk_loses_nothing():
    book = Skillbook.open("s.db")
    book.add_skill("context", "a", insight="b")
    with book.database.write() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")  # SQLite then reports a full disk
    with pytest.raises(StoreError, match="full"):
        book.add_skill("context", "big", insight="x" * 90_000)
    book.close()
    assert book.add_skill("context", "c", insight="d").id == "context-00002"


def test_a_damaged_store_says_so():
    with Skillbook.open("s.db") as book:
        book.import_file(FILES / "support-desk.json")
    data = Path("s.db").read_bytes()
    Path("s.db").write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    with pytest.raises(StoreError, match="malformed"):
        Skillbook.open("s.db").skills()


def test_an_export_never_replaces_a_store():
    book = Skillbook.open("store")
    with pytest.raises(InputError, match="would replace"):
        book.save_to_file("store")


def test_forgetting_leaves_no_byte_behind(model):
    book = Skillbook.open("s.db")
    TraceAnalyser.from_model(model, skillbook=book).run([{**trace(1), "question": "Ask Zebulon"}, trace(2)])

    def on_disk():
        return b"".join(path.read_bytes() for path in Path().glob("s.db*"))

    (skill,) = book.search("topic1", 1)
    uid = book.get_skill(skill.id).occurrences[0].trace_uid
    assert b"Zebulon" in on_disk()
    assert book.forget_trace(uid) == [skill.id]
    assert b"Zebulon" not in on_disk()
    book.forget_skill(skill.id)
    assert b"tool1" not in on_disk() and b"tool2" in on_disk()
    assert TraceAnalyser.from_model(model, skillbook=book).run([{**trace(1), "question": "Ask Zebulon"}])[0].skipped
