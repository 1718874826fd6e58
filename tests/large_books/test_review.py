import json
from pathlib import Path

import pytest

from ace import ACE, AgentOutput, DeduplicationManager, Learner, MergeOp, Reflector, Skillbook, SkillManager
from tests.large_books.kit import add, fill, twins, votes
from tests.support import requests_of, trace, write_traces


def test_agents_read_the_approved_version_in_any_process(book, store):
    changed, removed = fill(book, 2)
    reader = Skillbook.open(store)
    approved = reader.as_prompt()
    book.review.start()
    book.update_skill(changed, insight="Unreviewed")
    book.remove_skill(removed)
    new = add(book, "Unreviewed issue", "Unreviewed")
    assert reader.as_prompt() == Skillbook.open(store).as_prompt() == Learner().prompt() == approved
    assert reader.for_agents().search("Unreviewed") == [] and reader.for_agents().get_skill(new) is None
    assert len(reader.search("Unreviewed")) == 2
    book.review.approve()
    assert reader.as_prompt().skill_ids == (changed, new)


def test_selection_past_the_budget_is_bound_too(book):
    fill(book, 50)
    book.review.start()
    new = add(book, "Zebra crossing", "Stop")
    book.pin_skill(new)
    assert new not in book.as_prompt("zebra crossing", 200).skill_ids
    book.review.stop()
    assert new in book.as_prompt("zebra crossing", 200).skill_ids


def test_ace_toml_switches_it_on_and_its_absence_never_off(book, ace, server):
    Path("ace.toml").write_text("review = true\n")
    assert "ace review" in ace("learn", write_traces("a.jsonl", [trace(1)]), "--model", "openai:gpt-4o-mini").err
    assert "Remove that line" in ace("review", "--off", status=2).err
    Path("ace.toml").unlink()
    ace("learn", write_traces("b.jsonl", [trace(1, copy=1)]), "--model", "openai:gpt-4o-mini")
    assert [skill.tasks for skill in book.skills()] == [2], "learning sees the latest version"
    assert ace("prompt").out == "" and ace("status", "--json").json["review"] == {"approved": 0, "pending": 1}
    ace("review", "--off")
    assert "tool1" in ace("prompt").out


def test_a_learner_follows_the_ace_toml_of_the_folder_it_was_made_in(book, model, monkeypatch, tmp_path_factory):
    Path("ace.toml").write_text("review = true\n")
    with Learner(model) as learner:
        monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
        learner.record(trace(1))
    assert requests_of(model, "skill_manager") and book.skills() and learner.prompt() == ""


def test_an_agent_that_lists_skills_gets_the_approved_ones(book, model):
    class Lister:
        def generate(self, *, skillbook, **_):
            return AgentOutput(reasoning="", final_answer=" ".join(skill.id for skill in skillbook.skills()))

    (approved,) = fill(book, 1)
    book.review.start()
    add(book, "New", "Unreviewed")
    runner = ACE.from_roles(
        agent=Lister(), reflector=Reflector(model), skill_manager=SkillManager(model), skillbook=book
    )
    assert runner.run(["Which?"])[0].output.agent_output.final_answer == approved


def test_approving_what_was_shown_lets_nothing_later_in(book, ace):
    ace("review", "--on")
    read = add(book, "Read", "Fine")
    shown = ace("review", "--json").json
    assert [change["id"] for change in shown["changes"]] == [read] and book.as_prompt() == ""
    add(book, "Later", "Unread")
    ace("review", "--approve", "--through", shown["version"])
    assert book.as_prompt().skill_ids == (read,)


def test_undoing_part_or_all(book, ace):
    ace("review", "--on")
    good, bad = fill(book, 2)
    assert "Nothing was undone" in ace("review", "--undo", "nonesuch", "--approve", status=2).err
    ace("review", "--undo", bad, "--approve")
    assert book.as_prompt().skill_ids == (good,)
    add(book, "More", "Unwanted")
    assert "Nothing waits" in ace("review", "--undo-all").out and list(votes(book)) == [good]


def test_undoing_a_merged_skill_brings_back_what_went_into_it(book):
    first, second = twins(book)
    book.review.start()
    DeduplicationManager().apply_operations([MergeOp("MERGE", [second], "Both → Merged", first)], book)
    book.review.undo([first])
    assert votes(book) == {first: (2, 0), second: (3, 1)} and not book.review.pending()


def test_forgetting_does_not_wait_for_approval(book):
    (secret,) = fill(book, 1)
    book.review.start()
    assert book.as_prompt()
    book.forget_skill(secret)
    assert book.as_prompt() == ""


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_approval_reaches_the_rendering_that_hooks_read(book):
    book.review.start()
    ids = fill(book, 1)
    assert book.rendering.keep(1_000)["skill_ids"] == []
    book.review.approve()
    book.rendering.wait()
    assert json.loads(book.rendering.path.read_text())["skill_ids"] == ids
