"""A lesson is a value from the reflector to the store, and is never split out of text again."""

from datetime import timedelta

import pytest

from ace import (
    Consolidator,
    DeduplicationManager,
    Lesson,
    MergeOp,
    ReflectorOutput,
    Skillbook,
    SkillManager,
    TraceAnalyser,
)
from ace.testing import Reply, ScriptedModel, ToolCall
from tests.support import answering, trace

SCRIPT = "Run:\n" + "\n".join(f"  step{number} --flag" for number in range(30))
LESSONS = [("Releasing", SCRIPT), ("Linting", "Use ruff"), ("Deploying", "Staging → production")]


def reflecting(lessons):
    answer = {"analysis": "Read.", "mistake": "It guessed.", "lessons": [{"when": w, "do": d} for w, d in lessons]}
    return ScriptedModel(answering("reflector", lambda _: Reply(tool_calls=[ToolCall("reflection", answer)])))


class Says:
    def __init__(self, output):
        self.output = output

    def reflect(self, **_):
        return self.output


def test_a_long_lesson_hides_no_other_and_keeps_its_lines():
    analyser = TraceAnalyser.from_model(reflecting(LESSONS))
    assert analyser.run([{"question": "Ship", "feedback": f"Use ruff. Staging first. {SCRIPT}"}])[0].error is None
    assert [(skill.issue, skill.insight) for skill in analyser.skillbook.skills()] == LESSONS


def test_a_role_that_sets_only_key_insight_loses_no_line(model):
    lines = [f"case{number} → fix{number}" for number in range(30)]
    reflector = Says(ReflectorOutput(reasoning="", correct_approach="", key_insight="\n".join(lines)))
    analyser = TraceAnalyser.from_roles(reflector=reflector, skill_manager=SkillManager(model))
    analyser.run([trace(1)])
    assert [skill.text for skill in analyser.skillbook.skills()] == lines


def test_an_edited_key_insight_wins_over_the_lessons_that_it_came_from():
    output = ReflectorOutput(reasoning="", lessons=[Lesson("a → b", "c"), Lesson("private", "d")])
    assert (output.key_insight, output.taught()) == ("a → b → c\nprivate → d", output.lessons)
    assert output.model_copy(update={"key_insight": "e → f"}).taught() == (Lesson("e", "f"),)


@pytest.mark.parametrize("store", ["store.db", "postgres"])
def test_lessons_go_with_their_runs_body_and_only_the_mistake_stays(store, request, monkeypatch):
    book = Skillbook.open(request.getfixturevalue("postgres_url") if store == "postgres" else store)
    analyser = TraceAnalyser.from_model(reflecting(LESSONS), skillbook=book)
    analyser.run([trace(1), trace(2)])
    first, second = book.inbox.records("learned")
    (finding,) = book.lessons.of(first)
    assert (finding.revision, finding.mistake) == (1, "It guessed.")
    assert [(each.when, each.do, each.sources[0].trace_uid) for each in finding.lessons] == [
        (*lesson, first.uid) for lesson in LESSONS
    ]

    book.inbox.add_feedback(first.uid, {"feedback": "More."})
    list(TraceAnalyser.from_model(reflecting([]), skillbook=book).drain())
    assert [(each.revision, each.mistake, each.lessons) for each in book.lessons.of(first)] == [(2, "It guessed.", ())]

    book.forget_trace(first.uid)
    assert not book.lessons.of(first) and book.lessons.of(second)
    monkeypatch.setattr("ace.store.inbox.KEEP_BODIES", timedelta(0))
    analyser.run([trace(3)])
    assert book.inbox.body(second) is None
    assert [(each.mistake, each.step, each.lessons) for each in book.lessons.of(second)] == [("It guessed.", "", ())]


@pytest.mark.parametrize("issue", ["Converting CSV → JSON files", "Turning CSV → JSON → YAML"])
def test_a_merge_keeps_an_issue_that_has_an_arrow(issue):
    book = Skillbook()
    ids = [book.add_skill("context", "Converting CSV → JSON files", insight=f"Use jq slurp {n}").id for n in "ab"]
    decision = {"reason": "Same.", "action": "merge", "ids": ids, "issue": issue, "insight": "Use jq → slurp"}
    judge = ScriptedModel(lambda _: Reply(tool_calls=[ToolCall("consolidation", {"decisions": [decision]})]))
    DeduplicationManager(judge=Consolidator(judge)).consolidate(book)
    assert [(skill.issue, skill.insight) for skill in book.skills()] == [(issue, "Use jq → slurp")]


def test_a_merge_given_as_text_keeps_the_issue_that_it_begins_with():
    book = Skillbook()
    ids = [book.add_skill("context", "CSV → JSON", insight=text).id for text in ("Use jq", "Prefer jq")]
    DeduplicationManager().apply_operations([MergeOp("MERGE", ids, "CSV → JSON → Always jq", ids[0])], book)
    assert [(skill.issue, skill.insight) for skill in book.skills()] == [("CSV → JSON", "Always jq")]
