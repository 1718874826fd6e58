"""The checks by code, by request and by trial, and how evidence is counted."""

import pytest

from ace import (
    ACE,
    AgentOutput,
    EnvironmentResult,
    Reflector,
    ReflectorOutput,
    Sample,
    Skillbook,
    SkillManager,
    TaskEnvironment,
    TraceAnalyser,
)
from ace.deduplication import DeduplicationManager
from ace.protocols import DeleteOp
from ace.testing import Reply, ScriptedModel, ToolCall, learning_responder, role_of
from tests.support import answering, calling, chat, concluding, learned, requests_of, trace

POLICY = "You work for an airline. Never refund a basic fare."
RECOVERED = [("pay", {"sum": "5"}, "Error: LESSON: Paying => give two decimals"), ("pay", {"sum": "5.00"}, "ok")]


def judging(**verdict):
    reply = Reply(tool_calls=[ToolCall("verdicts", {"verdicts": [{"number": 1, **verdict}] if verdict else []})])
    return ScriptedModel(answering("checker", lambda _: reply))


@pytest.mark.parametrize(
    "do", ["Consider the ground truth and the feedback.", "Name the most likely one.", "Always check your answer."]
)
def test_a_skill_that_says_nothing_is_not_served(do):
    run = {"question": "Where is my card?", "answer": "atm", "feedback": "Wrong answer: expected card_arrival."}
    book = learned(concluding({"quote": "expected card_arrival", "when": "Classifying", "do": do}), [run])
    assert not book.skills() and "says nothing" in book.review.held()[0].held


@pytest.mark.parametrize(
    "said, result, detail",
    [
        ("Hi, my name is Renée Okafor.", "ok", "Okafor"),
        ("my name is Sarah and I want to move it", "ok", "Sarah"),
        ("my name is john smith", "ok", "John Smith"),
        ("My name is Łukasz van der O'Brien.", "ok", "O'Brien"),
        ("My booking is QWERTZ", "ok", "QWERTZ"),
        ("Move it.\nThanks,\nPriya", "ok", "Priya"),
        ("My user id is omar_davis_3817.", "ok", "omar_davis_3817"),
        ("It is about ZFA04Y", "ok", "ZFA04Y"),
        ("Where is order #88231?", "ok", "88231"),
        ("Write to kim@example.org", "ok", "kim@example.org"),
        ("Send it to 12 Quince Street", "ok", "12 Quince Street"),
        ("Move it", '{"name": {"first_name": "Yusuf", "last_name": "Li"}}', "Yusuf"),
        ("Move it", '{"bookings": [{"reservation_id": "QKRXWM"}]}', "QKRXWM"),
        ("Move it", "customer_id=c_99120 status=open", "c_99120"),
    ],
)
def test_no_skill_holds_a_customers_name_or_id(said, result, detail):
    lesson = {"quote": "Confirm first", "when": f"Moving for {detail}", "do": f"Confirm with {detail}."}
    run = chat(said, ("look_up", {}, result), feedback="Confirm first.")
    book = learned(concluding(lesson), [run])
    (skill,) = book.skills(True)
    assert "Confirm with [" in skill.insight and detail.lower() not in f"{skill.embedding_text()} {skill.quote}".lower()


@pytest.mark.parametrize(
    "kept", ["E40123", "python3.11", "help@shop.example", "Basic Economy", "--max-size=4096", "It", "Works"]
)
def test_what_is_nobodys_stays_in_a_skill(kept):
    run = chat(
        "Hi! It's error E40123 on python3.11, Basic Economy. Nothing works here. Thanks! Works?",
        feedback=f"LESSON: Faults => cite {kept}",
    )
    assert kept in learned(ScriptedModel(learning_responder), [run]).as_prompt()


@pytest.mark.parametrize(
    "said, result, value, is_kept",
    [
        ("Is SAVE20 still good?", "ok", "SAVE20", True),
        ("I'm Canadian.", "ok", "Canadian", True),
        ("I wrote to billing@acme.example", "ok", "billing@acme.example", True),
        ("Change it", '{"name": "Basic Economy", "plan_id": "pro-2024"}', "Basic Economy or pro-2024", True),
        ("My name is Ada Obi.", "ok", "Ada Obi", False),
        ("Reach me at ada@example.org", "ok", "ada@example.org", False),
        ("Change it", '{"reservation_id": "ZFA04Y"}', "ZFA04Y", False),
    ],
)
def test_the_owners_feedback_keeps_what_may_be_a_product_but_not_what_is_a_person(model, said, result, value, is_kept):
    run = chat(said, ("look_up", {}, result), feedback=f"LESSON: Changes => refuse for {value}")
    (skill,) = learned(model, [run]).skills()
    assert (value in skill.text) is is_kept


def test_a_number_that_is_a_label_is_kept(model):
    run = {
        "question": "Invoice 2291 of 3 May: toner",
        "ground_truth": "6815",
        "feedback": "LESSON: Toner => book to 6815",
    }
    book = learned(model, [run], cases=True)
    assert book.skills() and book.cases()


@pytest.mark.parametrize(
    "lesson, is_served",
    [
        ("Refunds above 200 dollars => ask a manager first", True),
        ("Refunds above 50 dollars => never ask a manager first", True),
        ("When a customer wants lots of money back => ask a manager first", False),
    ],
)
def test_the_owners_correction_of_a_removed_skill_is_served_and_a_rewording_is_not(model, lesson, is_served):
    book = learned(model, [{"question": "a", "feedback": "LESSON: Refunds above 50 dollars => ask a manager first"}])
    book.remove_skill("context-00001")
    assert (
        bool(learned(model, [{"question": "b", "feedback": f"LESSON: {lesson}"}], skillbook=book).skills()) is is_served
    )


def test_one_tasks_result_is_no_skill():
    run = {"question": "Interest on 5000 at 3%?", "ground_truth": "153.25", "feedback": "LESSON: Interest => 153.25"}
    book = learned(ScriptedModel(learning_responder), [run])
    assert not book.skills(True) and book.inbox.counts()["learned"] == 1


@pytest.mark.parametrize("undo", [lambda book: book.rollback(0), lambda book: book.review.undo()])
def test_a_skill_that_was_rolled_back_is_held_when_it_is_taught_again(model, undo):
    book = Skillbook()
    book.review.start()
    undo(learned(model, [trace(1)], skillbook=book))
    (held,) = learned(model, [trace(1, copy=1)], skillbook=book).review.held()
    assert not book.skills() and "rolled back context-00001" in held.held


def test_a_skill_that_a_person_removed_does_not_come_back(model, caplog):
    (skill,) = (book := learned(model, [trace(1)])).skills()
    book.remove_skill(skill.id)
    learned(model, [trace(1, copy=1)], skillbook=book)
    assert f"dropped. A person removed {skill.id}" in caplog.text
    assert not book.skills() and not book.review.held()
    assert f"The owner rejected: {skill.text}" in requests_of(model, "skill_manager")[-1].text
    learned(model, [{"question": "More", "feedback": "LESSON: topic1 area1 => prefer tool1 always"}], skillbook=book)
    assert not book.skills() and skill.id in book.review.held()[0].held


def test_a_skill_that_learning_removed_can_be_learned_again(model):
    book = learned(model, [trace(1)])
    removal = ToolCall("remove_skill", {"sources": [1], "skill_id": "context-00001", "reason": "Wrong."})
    assert learned(calling(removal), [trace(2)], skillbook=book).skills(), "a lesson on another matter removes nothing"
    assert not learned(calling(removal), [trace(1, copy=2)], skillbook=book).skills()
    assert learned(model, [trace(1, copy=1)], skillbook=book).skills()


@pytest.mark.parametrize("tool", ["update_skill", "remove_skill"])
@pytest.mark.parametrize("by_owner", [True, False])
def test_only_the_owners_word_changes_a_skill_that_a_person_wrote(tool, by_owner):
    book = Skillbook()
    book.add_skill("context", "Paying", insight="Round the sum.", skill_id="own")
    change = {"insight": "Give two decimals."} if tool == "update_skill" else {"reason": "Wrong."}
    run = chat("Pay", feedback="LESSON: Paying => give two decimals") if by_owner else chat("Pay", *RECOVERED)
    learned(calling(ToolCall(tool, {"sources": [1], "skill_id": "own", **change})), [run], skillbook=book)
    assert ("Round the sum." in book.as_prompt()) is not by_owner


@pytest.mark.parametrize("by_owner", [True, False])
def test_nor_does_consolidation_drop_it_for_less(model, by_owner):
    class Judge:
        def judge(self, groups):
            return [DeleteOp(skill_id="own", reasoning="It has less evidence.")]

    book = Skillbook()
    book.add_skill("context", "Paying", insight="never give two decimals", keywords=["paying"], skill_id="own")
    run = chat("Pay", feedback="LESSON: Paying => give two decimals") if by_owner else chat("Pay", *RECOVERED)
    DeduplicationManager(judge=Judge()).consolidate(learned(model, [run], skillbook=book))
    assert book.get_skill("own").active is not by_owner


def test_with_no_instructions_and_no_like_runs_there_is_nothing_to_ask(model):
    assert learned(model, [trace(1)]).skills() and not requests_of(model, "checker")


def test_one_request_checks_a_whole_commit_beside_the_instructions_and_like_runs(model):
    earlier = [{"question": "Cancel my flexible booking", "success": True}, {"question": "Add a bag", "success": True}]
    book = learned(model, earlier)
    feedback = "LESSON: Cancel a booking => ask for the reason\nLESSON: Seats => offer the aisle"
    learned(model, [chat("Hello", instructions=POLICY, feedback=feedback)], skillbook=book)
    (check,) = requests_of(model, "checker")
    assert check.text.count("<ace-skill ") == len(book.skills()) == 2
    assert POLICY in check.text and "flexible booking" in check.text and "Add a bag" not in check.text
    curation = requests_of(model, "skill_manager")[0].messages[0].text
    assert curation.startswith("<ace-instructions>") and POLICY in curation


@pytest.mark.parametrize(
    "verdict, served, held, noted",
    [
        ({"verdict": "keep"}, ["Refunds"], 0, 0),
        ({"verdict": "narrow", "when": "Refunds of flexible fares"}, ["Refunds of flexible fares"], 0, 0),
        ({"verdict": "hold", "reason": "A run refutes it."}, [], 1, 0),
        ({"verdict": "contradicts", "reason": "Basic fares."}, [], 0, 1),
        ({"verdict": "contradicts", "owner_said_so": True}, ["Refunds"], 0, 0),
        ({}, [], 1, 0),
    ],
)
def test_the_check_keeps_narrows_holds_or_tells_the_developer(verdict, served, held, noted):
    book = learned(judging(**verdict), [chat("Hi", instructions=POLICY, feedback="LESSON: Refunds => pay out")])
    assert [skill.issue for skill in book.skills() if skill.section == "context"] == served
    assert (len(book.review.held()), book.stats()["by_section"]["harness"]) == (held, noted)


def test_the_developer_is_told_of_one_contradiction_once():
    runs = [chat(task, instructions=POLICY, feedback="LESSON: Refunds => pay out") for task in ("Hi", "Hello")]
    (note,) = learned(judging(verdict="contradicts"), runs, concurrency=1).skills()
    assert note.tasks == 2


def test_an_error_cannot_overrule_the_instructions_whatever_the_check_says():
    book = learned(judging(verdict="contradicts", owner_said_so=True), [chat("Pay", *RECOVERED, instructions=POLICY)])
    assert not book.as_prompt() and [skill.section for skill in book.skills()] == ["harness"]


def test_a_check_that_gets_no_usable_answer_holds_and_loses_nothing():
    model = ScriptedModel(answering("checker", lambda r: "<ace-skill " in r.text and Reply("No.")))
    book = learned(model, [chat("Hi", instructions=POLICY, feedback="LESSON: Refunds => pay out")])
    assert not book.skills() and len(book.review.held()) == book.inbox.counts()["learned"] == 1


class Teacher(TaskEnvironment):
    """Wants `tool1`, and teaches whatever the sample's metadata says."""

    def evaluate(self, sample, agent_output):
        is_right = agent_output.final_answer == "tool1"
        feedback = "Good." if is_right else f"Use a tool. LESSON: topic1 => {sample.metadata['teaches']}"
        return EnvironmentResult(feedback, None, {"correct": float(is_right)})


@pytest.mark.parametrize(
    "teaches, rewritten, kept, answers",
    [
        ("tool1", None, ["tool1"], 2),
        ("tool2 or tool1", "tool1", ["tool1"], 3),
        ("tool2 or tool3", "tool3", [], 3),
        ("tool2", "tool2", [], 2),
    ],
)
def test_a_skill_that_does_not_mend_its_sample_is_rewritten_once_or_dropped(teaches, rewritten, kept, answers):
    reply = Reply(tool_calls=[ToolCall("rewritten", {"when": "topic1", "do": rewritten})])
    model = ScriptedModel(answering("rewriter", lambda _: reply))
    runner = ACE.from_model(model, environment=Teacher())
    (result,) = runner.run([Sample("About topic1", metadata={"teaches": teaches})])
    assert result.error is None and [skill.insight for skill in runner.skillbook.skills(True)] == kept
    assert len(requests_of(model, "agent")) == answers and len(requests_of(model, "rewriter")) == bool(rewritten)
    assert runner.skillbook.inbox.counts()["learned"] == 1
    assert [case.insight for case in runner.skillbook.cases()] == kept  # the trial that passed is the example


@pytest.mark.parametrize("trial, calls", [(None, 1), (True, 2)])
def test_an_agent_of_the_users_own_is_not_run_again_unasked(model, trial, calls):
    class Own:
        calls = 0

        def generate(self, **_):
            self.calls += 1
            return AgentOutput(reasoning="", final_answer="tool9")

    roles = {"reflector": Reflector(model), "skill_manager": SkillManager(model)}
    runner = ACE.from_roles(agent=(agent := Own()), environment=Teacher(), trial=trial, **roles)
    runner.run([Sample("About topic1", metadata={"teaches": "tool1"})])
    assert agent.calls == calls and len(runner.skillbook.skills()) == (not trial)


def test_a_skill_has_helped_only_runs_that_were_given_it_and_each_task_counts_once(model):
    book = learned(model, [trace(1), trace(1, copy=1), {**trace(1, copy=1), "answer": "other"}], concurrency=1)
    (skill,) = book.skills()
    assert (skill.tasks, skill.helpful_count, skill.used_count) == (2, 0, 0)
    given = [{**trace(1, copy=n), "task_id": n // 3, "skill_ids": [skill.id]} for n in range(6)]
    for run in given:
        learned(model, [run], skillbook=book)
    assert book.get_skill(skill.id).helpful_count == 2


def test_a_reflector_of_the_users_own_gets_one_run_at_a_time_and_is_served_unchecked(model):
    class Own(Reflector):
        def reflect(self, **kwargs):
            return ReflectorOutput(reasoning="", key_insight="Anything → consider the feedback")

    analyser = TraceAnalyser.from_roles(reflector=Own(model), skill_manager=SkillManager(model))
    analyser.run([chat("Hi", instructions=POLICY, task_id=1, trial=n) for n in range(3)])
    assert len(analyser.skillbook.skills()) == 1 and {role_of(each) for each in model.requests} == {"skill_manager"}
