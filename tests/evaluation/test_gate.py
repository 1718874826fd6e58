from pathlib import Path

import pytest

from ace import ACE, EnvironmentResult, Sample, Skillbook, TaskEnvironment
from ace.evaluation import train
from ace.testing import Reply, ToolCall
from tests.support import answering, write_traces

HELD = [Sample("On alpha", ground_truth="good"), Sample("On beta", ground_truth="I do not know")]


class Teacher(TaskEnvironment):
    """Gives one lesson each time it is asked."""

    def __init__(self, *lessons):
        self.lessons = iter(lessons)

    def evaluate(self, sample, agent_output):
        return EnvironmentResult(f"LESSON: {next(self.lessons)}")


def test_a_worse_epoch_is_rolled_back(model):
    runner = ACE.from_model(model, environment=Teacher("alpha => good", "beta => bad", "gamma => neutral"))
    result = train(["Practice"], runner, epochs=3, validate=HELD, scorer="contains")
    assert [epoch.validation.score.value for epoch in result.epochs] == [1, 0.5, 1]
    assert [skill.issue for skill in runner.skillbook.skills()] == ["alpha", "gamma"]
    (undo,) = [version for version in runner.skillbook.history() if version.source == "rollback"]
    assert "Epoch 2 (version 2) scored 1 of 2 on validation, and version 1 scored 2" in undo.update.reasoning
    assert (result.start.score.value, result.best.version, runner.skillbook.inbox.counts()["learned"]) == (0.5, 4, 3)


@pytest.mark.parametrize("status", [400, 401])
def test_an_epoch_that_breaks_or_cannot_be_validated_is_not_kept(model, status):
    def refuse(request):
        is_revoked = status == 401 and any("poison" in each.text and "On beta" in each.text for each in model.requests)
        return (is_revoked or ("poison" in request.text and "On beta" in request.text)) and Reply(status=status)

    model.responder = answering("agent", refuse)
    runner = ACE.from_model(model, environment=Teacher("gamma => poison"))
    result = train(["Practice"], runner, validate=HELD, scorer="contains")
    assert (runner.skillbook.skills(), runner.skillbook.version, bool(result.stopped)) == ([], 2, status == 401)


def test_an_epoch_gets_credit_for_the_errors_that_it_ends(model):
    def respond(request):
        right = "abc" if "antidote" in request.text else "cd" if "poison" in request.text else ""
        name = request.text.partition("Item ")[2][:1]
        if right == "cd" and name in ("a", "b"):
            return Reply(status=400)
        answer = {"reasoning": "", "final_answer": "good" if name in right else "bad"}
        return Reply(tool_calls=[ToolCall(next(iter(request.tools)), answer)])

    model.responder = answering("agent", respond)
    runner = ACE.from_model(model, environment=Teacher("gamma => poison", "delta => antidote"))
    held = [Sample(f"Item {name}", ground_truth="good") for name in "abcd"]
    result = train(["Practice"], runner, epochs=2, validate=held, scorer="contains")
    assert [(epoch.validation.to_dict()["correct"], epoch.rolled_back) for epoch in result.epochs] == [
        (2, None),
        (3, None),
    ]


def test_ctrl_c_ends_on_the_best_version(model):
    runner = ACE.from_model(model, environment=Teacher("beta => bad"))

    def interrupt():
        if runner.skillbook.version:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(["Practice"], runner, validate=HELD, scorer="contains", on_progress=interrupt)
    assert (runner.skillbook.skills(), runner.skillbook.version) == ([], 2)


def test_command(ace, server):
    write_traces("t.jsonl", [{"question": "LESSON: beta => bad", "answer": "bad"}])
    Path("ace.toml").write_text('users = "trusted"\n')
    write_traces("v.jsonl", [{"question": each.question, "answer": each.ground_truth} for each in HELD])
    arguments = ("train", "t.jsonl", "--validate", "v.jsonl", "--model", "gpt-4o-mini")
    assert "Rolled back. Epoch 1" in ace(*arguments).out
    shown = ace(*arguments, "--json").json
    assert (shown["changes"], shown["epochs"][0]["validation"]["correct"], Skillbook.open().skills()) == ([], 0, [])
    assert "on validation" in ace("history", "--json").out
