"""Books that inherit from others, and `ace promote`."""

import json
import time
from pathlib import Path

import pytest

from ace import (
    Draft,
    InputError,
    InsightSource,
    Learner,
    Sample,
    Skillbook,
    UpdateBatch,
    UpdateOperation,
    best_matches,
    promote,
)
from ace.evaluation import evaluate
from ace.text import count_tokens
from tests.support import requests_of, run_python


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(Path("store.db").resolve())


def layered(store=None):
    base = Skillbook.open(store, "base")
    base.add_skill("context", "Refunds", insight="Allow 30 days")
    base.add_skill("context", "Greeting", insight="Say hello")
    tenant = Skillbook(base.database, "north")
    tenant.add_skill("context", "Snow", insight="Warn of delays")
    tenant.inherit("base")
    return base, tenant


def test_one_prompt_and_each_use_is_credited_to_its_own_skill(store):
    base, tenant = layered(store)
    learner = Learner(skillbook=store, learn_from="none").for_book("north")
    prompt = learner.prompt("Hello", exclude=["base/context-00001"])
    assert prompt.skill_ids == ("base/context-00002", "context-00001")
    learner.record({"system": str(prompt), "question": "Hello"})
    assert [skill.used_count for book in (base, tenant) for skill in book.skills()] == [0, 1, 1]
    assert base.as_prompt().skill_ids == ("context-00001", "context-00002")


def test_the_nearer_book_wins_unless_only_the_farther_skill_is_pinned():
    base, tenant = layered()
    own = tenant.add_skill("context", "When refunds", insight="Allow 60 days")
    assert "60 days" in tenant.as_prompt() and "30 days" not in tenant.as_prompt()
    base.pin_skill("context-00001")
    assert "30 days" in tenant.as_prompt()
    tenant.pin_skill(own.id)
    assert "30 days" not in tenant.as_prompt()
    tenant.remove_skill(own.id)
    assert "30 days" in tenant.as_prompt()


def test_one_budget_goes_to_the_nearer_and_the_relevant():
    base, tenant = layered()
    for number in range(60):
        base.add_skill("context", f"Parcel to zone{number}", insight=f"Use carrier{number}")
    for budget in (60, 100, 300):
        prompt = tenant.as_prompt(None, budget)
        assert count_tokens(prompt) <= budget and "Snow" in prompt
    assert "carrier7\n" in tenant.as_prompt("Send it to zone7", 100)
    assert "carrier7\n" in best_matches(tenant.rendering.keep(100)["index"], "zone7", limit=3, budget=100)


def test_only_what_the_parent_serves_is_inherited(store):
    base, tenant = layered(store)
    base.add_skill("harness", "A note"), base.review.start(), base.add_skill("context", "Hunch", insight="Guess")
    assert [skill.issue for skill in tenant.for_agents().skills()] == ["Snow", "Refunds", "Greeting"]
    base.review.approve(), base.forget_skill("context-00001")
    assert "Guess" in tenant.as_prompt() and "Refunds" not in str(tenant.for_agents().skills(True))


def test_every_book_of_a_store_inherits_also_in_a_process_that_is_running(store):
    learner = Learner(skillbook=store, learn_from="none")
    learner.skillbook.add_skill("context", "Refunds", insight="Allow 30 days")
    assert not learner.for_book("new").prompt()
    command = f"from ace.cli import main; main(['inherit', 'default', '--every-book', '--skillbook', {store!r}])"
    assert run_python(command).returncode == 0
    deadline = time.monotonic() + 30
    while not learner.for_book("new").prompt() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert learner.for_book("new").prompt().skill_ids == ("default/context-00001",)
    assert learner.prompt().skill_ids == ("context-00001",)
    learner.for_book("apart").skillbook.stop_inheriting()
    assert not learner.for_book("apart").prompt()


def test_chains_and_cycles():
    base, tenant = layered()
    firm = Skillbook(base.database, "firm")
    firm.add_skill("context", "Tone", insight="Be kind")
    base.inherit("base", every_book=True), base.inherit(firm)
    assert [[layer.book.name for layer in book.layers()] for book in (tenant, base, firm)] == [
        ["base", "firm"],
        ["firm"],
        [],
    ]
    with pytest.raises(InputError, match="itself"):
        firm.inherit(tenant)


def test_a_project_inherits_a_personal_book_and_never_shares_it(ace, tmp_path, caplog):
    personal = tmp_path / "home/personal.db"
    ace("skills", "add", "Commits", "Sign them", "--skillbook", personal)
    ace("skills", "add", "Tests", "Use tox")
    ace("inherit", "--from", personal)
    inherited, _ = ace("prompt", "--json").json["skill_ids"]
    assert "Sign them" in ace("skills", "show", inherited).out + ace("skills", "remove", inherited, status=2).out
    assert "1 skill inherited" in ace("status").out and "Sign them" in ace("skills", "list", "--inherited").out
    ace("sync", "--to", "AGENTS.md"), ace("export", "skills.md"), ace("export", "skills.json")
    shared = [*Path("ace-skills").iterdir(), *map(Path, ("AGENTS.md", "skills.md", "skills.json"))]
    assert not any("Sign them" in file.read_text() for file in shared)
    personal.parent.rename(tmp_path / "moved")
    done = ace("prompt")
    assert "Use tox" in done.out and "inherits nothing" in done.err
    assert "no book" in ace("inherit", "--none").out and "has no book" in ace("inherit", "typo", status=2).err


def test_the_file_that_hooks_read_follows_every_layer(tmp_path):
    personal, project = Skillbook.open("personal.db"), Skillbook.open()
    project.rendering.keep(1_000), personal.add_skill("context", "Commits", insight="Sign them")
    project.inherit(personal), project.rendering.wait()
    assert "Sign them" in json.loads(project.rendering.path.read_text())["text"]
    assert (
        run_python("from ace import Skillbook; Skillbook.open('personal.db').remove_skill('context-00001')").returncode
        == 0
    )
    assert not project.rendering.path.exists() and not project.rendering.keep(1_000)["text"]
    Skillbook(personal.database, "other").inherit("firm", every_book=True)
    assert not project.rendering.path.exists()


def test_learning_writes_only_the_nearest_and_adds_nothing_that_is_inherited(model):
    base, tenant = layered()
    before = base.history()
    with Learner(model, skillbook=tenant) as learner:
        for lesson in ("Refunds => Allow 30 days", "Ice => Carry salt"):
            learner.record({"question": "Help Zebulon", "feedback": f"LESSON: {lesson}"}, prompt=learner.prompt())
            learner.wait()
    assert [skill.issue for skill in tenant.skills()] == ["Snow", "Ice"] and len(
        [*tenant.inbox.records("learned")]
    ) == 2
    assert all("[base/context-00001]" in requests_of(model, role)[0].text for role in ("reflector", "skill_manager"))
    assert base.history() == before and "Zebulon" not in base.dumps()


def test_to_reword_an_inherited_skill_adds_the_books_own_version():
    base, tenant = layered()
    for days in (60, 90):
        draft = Draft(tenant)
        draft.add_skill("context", "Greeting", insight="Say hello")
        draft.update_skill("base/context-00001", issue="Returns", insight=f"Allow {days} days")
        with pytest.raises(InputError, match="inherited"):
            draft.remove_skill("base/context-00002")
        (added,) = (each for each in draft.commit().operations if each.type == "ADD")
        assert f"{days} days" in tenant.as_prompt() and "30 days" not in tenant.as_prompt()
        tenant.remove_skill(added.skill_id)
    assert "30 days" in tenant.as_prompt() and base.version == 2


def test_a_held_rewording_stands_in_only_once_it_is_approved():
    _, tenant = layered()
    draft = Draft(tenant)
    held = {"state": {"active": False, "held": "A stranger said so."}, "replaces": "base/context-00001"}
    draft.apply_update(UpdateBatch("", [UpdateOperation("ADD", "context", "Returns", [], "Any time", metadata=held)]))
    (added,) = draft.commit().operations
    assert "30 days" in tenant.as_prompt()
    tenant.review.serve(added.skill_id)
    assert "Any time" in tenant.as_prompt() and "30 days" not in tenant.as_prompt()


def test_an_evaluation_gives_the_candidate_the_layers_and_the_baseline_nothing():
    base, _ = layered()
    new = Skillbook(base.database, "new")
    new.inherit(base)
    result = evaluate([Sample("How long?", ground_truth="30 days")], lambda sample, skills: str(skills), skillbook=new)
    assert result.pairs == {0: (0, 1)} and base.get_skill("context-00001").used_count == 0


def test_promoting_copies_what_is_approved_and_no_runs_text(ace):
    base, tenant = layered()
    source = InsightSource("live:1", "live", "1", sample_question="Help Zebulon")
    ice = tenant.add_skill("context", "Ice", insight="Carry salt", insight_source=source)
    tenant.tag_skill(ice.id, 1), tenant.review.start(), tenant.update_skill(ice.id, insight="Stay home")
    hunch = tenant.add_skill("context", "Hunch", insight="Guess")
    options = ("--book", "north", "--to-book", "base")
    assert "no approved skill" in ace("promote", hunch.id, *options, status=2).err
    assert "Carry salt" in ace("promote", ice.id, *options, "--dry-run").out and base.version == 2
    ace("promote", ice.id, *options)
    promoted = base.skills()[-1]
    assert (promoted.insight, promoted.uid, promoted.helpful_count) == ("Carry salt", ice.uid, 0)
    assert "Zebulon" not in base.dumps() + str(base.history()) and tenant.as_prompt().count("Ice") == 1


def test_a_tenant_is_promoted_to_its_own_book_of_another_store(ace):
    layered()
    assert "no skills yet" in ace("promote", "--book", "north", "--to-skillbook", "production.db").err
    assert [len(Skillbook.open("production.db", name).skills()) for name in ("north", "default")] == [1, 0]


def test_staging_goes_to_production(ace, store):
    staging = Skillbook.open()
    first, second = (staging.add_skill("context", issue, insight="Do it") for issue in ("Tests", "Linting"))
    ace("promote", "--to-skillbook", store)
    production = Skillbook.open(store)
    production.tag_skill(first.id, 1), production.add_skill("context", "Own", insight="Stays")
    staging.update_skill(first.id, insight="Use tox"), staging.remove_skill(second.id)
    shown = promote(staging, production, prune=True, dry_run=True)
    assert [change.kind for change in shown.changes] == ["changed", "removed"]
    with pytest.raises(InputError, match="after they were shown"):
        promote(staging, production, as_shown=shown)
    ace("promote", "--to-skillbook", store, "--prune")
    assert [(skill.insight, skill.helpful_count) for skill in production.skills()] == [("Use tox", 1), ("Stays", 0)]
    assert "already" in ace("promote", "--to-skillbook", store).out
