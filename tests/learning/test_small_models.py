import json

import pytest

from ace import ACE, Sample, SimpleEnvironment, Skillbook, TraceAnalyser
from ace.testing import Reply, ScriptedModel, learning_responder, role_of
from tests.support import chat, learned, trace


class Small(ScriptedModel):
    system = "local"


def curations(model):
    return [request.text for request in model.requests if role_of(request) == "skill_manager"]


def test_a_new_lesson_is_added_as_written_and_a_known_one_is_judged():
    model = Small(learning_responder, tools=False)
    analyser = TraceAnalyser.from_model(model)
    analyser.run([trace(1), trace(2), trace(1, copy=1)])
    first, second = analyser.skillbook.skills()
    assert (first.issue, first.insight, first.tasks) == ("topic1 area1", "use tool1 flag1", 2)
    assert len(first.occurrences) == 2 and len(second.occurrences) == 1
    (request,) = curations(model)
    assert first.id in request and second.id not in request


def test_an_unrelated_skill_that_the_run_was_given_is_shown_to_neither_role():
    book, model = Skillbook(), Small(learning_responder, tools=False)
    book.add_skill("context", "Baking bread", keywords=["bread"], insight="Use rye.")
    sample = Sample("Running tests", ground_truth="make check")
    ACE.from_model(model, environment=SimpleEnvironment(), skillbook=book).run([sample])
    assert {role_of(request) for request in model.requests if "Use rye" in request.text} == {"agent"}
    assert [skill.text for skill in book.skills()][1:] == ["Running tests → Answer `make check`."]


def test_runs_with_one_right_answer_make_one_rule_whose_answer_code_fills_in():
    model = Small(learning_responder, tools=False)
    runs = [{"question": task, "answer": "atm", "ground_truth": "lost_card"} for task in ("It is gone", "Stolen!")]
    (skill,) = learned(model, runs).skills()
    assert (skill.insight, skill.tasks) == ("Answer `lost_card`.", 2) and not curations(model)
    assert skill.issue == "Stolen!" and "It is gone" not in model.requests[-1].text


def test_a_choice_that_the_agent_knows_is_left_to_its_cases():
    model = Small(learning_responder, tools=False)
    run = {"question": "It is gone", "context": "Say atm or lost_card.", "answer": "atm", "ground_truth": "lost_card"}
    book = learned(model, [run], cases=True)
    assert book.cases() and not book.skills() and not model.requests


@pytest.mark.parametrize(
    "error, refused, advice",
    [
        ("Error: give whole grams.", "kg", ["give whole grams. So give `2000`, not `2 kg`."]),
        ("Error: give whole grams.", "for Omar", ["give whole grams."]),
        ("Error: that is not right.", "kg", []),
    ],
)
def test_a_call_that_was_put_right_is_a_skill_at_no_request(error, refused, advice):
    def run(kilos):
        calls = [("weigh", {"as": f"{kilos} {refused}"}, error), ("weigh", {"as": f"{kilos}000"}, "ok")]
        return chat(f"Weigh {kilos} kg", *calls)

    model = Small(learning_responder, tools=False)
    skills = learned(model, [run(2), run(3)]).skills()
    assert [(skill.issue, skill.insight, skill.tasks) for skill in skills] == [
        ("Calling weigh", do, 2) for do in advice
    ]
    assert not model.requests


@pytest.mark.parametrize(
    "answer, feedback, truth, advice",
    [
        ("0.33", "", "33.33", "Multiply by 100"),
        ("5%", "", "0.05", "do not multiply by 100"),
        ("80 - 65", "That comes to 15.00, not 15000000.", "15,000,000", "2 million is 2000000"),
        ("12.5", "", "-12.5", "opposite sign"),
        ("0.4", "", "33.33", "a method of its own"),
    ],
)
def test_code_names_a_figure_that_is_only_out_of_scale(answer, feedback, truth, advice):
    model = Small(lambda _: Reply('{"when": "Margin", "do": "For the margin, a method of its own"}'), tools=False)
    run = {"question": "The margin of 80 and 65?", "answer": answer, "feedback": feedback, "ground_truth": truth}
    (skill,) = learned(model, [run]).skills()
    assert advice in skill.insight


@pytest.mark.parametrize("when", ["Resizing images", "lost card"])
def test_a_situation_that_is_the_prompts_example_or_the_answer_makes_no_skill(when):
    model = Small(lambda _: Reply(json.dumps({"when": when})), tools=False)
    assert not learned(model, [{"question": "It is gone", "answer": "atm", "ground_truth": "lost_card"}]).skills(True)
