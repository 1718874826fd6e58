"""A skill is the same skill in every book, through exports and imports."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ace import Learner, Skillbook, SkillbookFormatError
from ace.evaluation import skill_outcomes


def book_with(*issues):
    book = Skillbook()
    for issue in issues:
        book.add_skill("context", issue, insight=f"Do {issue}")
    return book


def insights(book):
    return sorted(skill.insight for skill in book.for_agents().skills())


def exported(book):
    book.save_to_file("skills.json")
    return "skills.json"


def test_an_edit_and_a_removal_arrive_and_a_newer_edit_stays(ace):
    theirs, mine = book_with("a", "b", "c"), Skillbook.open()
    mine.add_skill("context", "own", insight="Do own")
    mine.import_file(exported(theirs))
    theirs.update_skill("context-00001", insight="Do better"), theirs.remove_skill("context-00002")
    mine.update_skill("context-00003", insight="Do mine")
    shown, version = ace("import", exported(theirs), "--dry-run").out, mine.version
    assert "Do better" in shown and "newer in this book: context-00003" in shown and mine.version == version
    assert [change.kind for change in mine.preview_import("skills.json").changes] == ["changed", "removed"]
    ace("import", "skills.json")
    assert insights(mine) == ["Do better", "Do mine", "Do own"]


def test_an_import_says_what_it_brings_back_and_never_brings_back_what_was_forgotten(ace):
    book = Skillbook.open().import_file(exported(book_with("a", "b")))
    book.remove_skill("context-00001"), book.forget_skill("context-00002")
    shown = ace("import", "skills.json").out
    assert "and back: context-00001" in shown and "forgotten here: context-00002" in shown
    assert insights(book) == insights(book.import_file("skills.json", replace=True)) == ["Do a"]


def test_a_dry_run_makes_no_store(ace):
    assert ace("import", exported(book_with("a")), "--dry-run", "--json").json["imported"] == 1
    assert not Path(".ace").exists()


def test_replacing_gives_no_skill_anothers_evidence():
    book = book_with("a")
    learner = Learner(skillbook=book, learn_from="none")
    for _ in range(5):
        learner.record({"question": "q"}, prompt=learner.prompt(), success=True)
    (new,) = book.import_file(exported(book_with("b")), replace=True).skills()
    assert (new.id, new.used_count, skill_outcomes(book)[new.id].succeeded) == ("context-00002", 0, 0)
    assert book.import_file("skills.json", replace=True).skills() == [new]


@pytest.mark.parametrize("replace", [False, True])
def test_what_was_not_approved_is_exported_and_not_served(replace):
    source = book_with("a", "b")
    source.review.start()
    source.update_skill("context-00001", insight="Do otherwise"), source.remove_skill("context-00002")
    source.add_skill("context", "c", insight="Do c")
    target = Skillbook().import_file(exported(source), replace=replace).import_file("skills.json", replace=replace)
    assert insights(target) == insights(source) == ["Do a", "Do b"]
    target.review.serve(*(skill.id for skill in target.review.held()))
    assert insights(target) == ["Do b", "Do c", "Do otherwise"]
    reviewed = Skillbook()
    reviewed.review.start()
    assert not insights(reviewed.import_file("skills.json", replace=replace))
    reviewed.review.approve()
    assert insights(reviewed) == ["Do c", "Do otherwise"]


def test_a_released_store_and_its_export_give_the_same_uids():
    kept = json.loads(gzip.decompress((Path(__file__).parents[1] / "store/format_1/sqlite.json.gz").read_bytes()))
    with closing(sqlite3.connect("store.db")) as connection:
        connection.executescript(kept["sql"])
    migrated, imported = Skillbook.open("store.db"), Skillbook.from_dict(kept["facts"]["default"]["export"])
    uids = [{skill.id: skill.uid for skill in book.skills(True)} for book in (migrated, imported)]
    assert uids[0] == uids[1] and len(set(uids[0].values())) == len(uids[0]) > 1


@pytest.mark.parametrize("fields", [{}, {"created_at": "2026-01-01T00:00:00"}, {"created_at": "2026-01-01T00:00:00.5"}])
def test_files_without_uids_name_their_skills_alike_each_time(fields):
    data = {"skills": {key: {"content": text, **fields} for key, text in {"a": "x", "b": "y", "c": "y"}.items()}}
    first, second = ([skill.uid for skill in Skillbook.from_dict(data).skills()] for _ in range(2))
    assert first == second and len(set(first)) == 3


@pytest.mark.parametrize("uid", ["../up", "a/b", "README", 7])
def test_a_uid_is_never_a_path(uid):
    with pytest.raises(SkillbookFormatError, match="skill a"):
        Skillbook.from_dict({"skills": {"a": {"content": "x", "uid": uid}}})
