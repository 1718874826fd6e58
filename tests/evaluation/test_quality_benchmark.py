"""The script's plumbing, against a stand-in. These scores say nothing about ACE."""

import csv
import json
import os
import re
import sys
from pathlib import Path
from random import Random

import pytest

from ace.providers.client import ModelClient
from ace.testing import Message, ModelServer, Reply, Request, ScriptedModel, ToolCall, learning_responder
from benchmarks.quality import short_run
from benchmarks.quality.ace_arm import PARTS
from benchmarks.quality.arithmetic import value_of
from benchmarks.quality.commands import main
from benchmarks.quality.quirks import TOOLS
from benchmarks.quality.results import answers_of, read
from benchmarks.quality.running import TASKS


def test_it_resumes_and_learns_from_no_test_sample(model, capsys):
    short_run.main(["--train", "2", "--test", "2"], model)
    table, requests = capsys.readouterr().out, model.request_count
    assert table.count("| demo |") == 4
    learning = [request.text for request in model.requests if "final_answer" not in request.text]
    assert learning and not any(s.question in text for s in short_run.demo_samples("test") for text in learning)
    short_run.main(["--train", "2", "--test", "2"], model)
    assert (capsys.readouterr().out, model.request_count) == (table, requests)


def test_tool_calls_become_constrained_json():
    model = ScriptedModel([json.dumps({"call": {"tool": "add", "arguments": {"n": 2}}})], tools=False)
    history = [Message("user", "Go."), Message("assistant", "", [ToolCall("add", {"n": 1})]), Message("tool", "ok")]
    tools = {"add": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    assert short_run.Bridge(ModelClient(model))(Request(messages=history, tools=tools)).tool_calls == [
        ToolCall("add", {"n": 2})
    ]
    (seen,) = model.requests
    assert not seen.tools and '"const": "add"' in json.dumps(seen.output_schema) and "returned: ok" in seen.text


FAMILIES = {"parcel": "parcel courier van", "login": "login password screen"}


@pytest.fixture
def data(tmp_path):
    """Both data sets, made up. Intents come in two families, and one test text is a training text too."""
    folder = tmp_path / "data"
    folder.mkdir()
    for name, count in (("train", 3), ("test", 7)):
        rows = [
            (f'\n{words}, "{family}{kind}" £ {name if number else ""}{number}', f"{family}{kind}?")
            for family, words in FAMILIES.items()
            for kind in range(20)
            for number in range(count)
        ]
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "category"), *rows])
    for name, start in (("train_subset_500", 10), ("test", 20)):
        rows = [
            {
                "context": f"Use formula R{kind} to answer the question. Formula: hidden. "
                f'Question: "What is ratio{kind} of ${number},000?". Answer:',
                "target": str(round(number * 1000 / 3, 2)),
            }
            for kind in range(50)
            for number in range(start, start + 4)
        ]
        (folder / f"formula_{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


class StandIn:
    """A model that is right only when its system prompt, or an error, tells it of the topic."""

    def __init__(self):
        self.answers, self.learning, self.status, self.fails_after = [], [], 401, None

    def __call__(self, request):
        fields = next(iter(request.tools.values()), {}).get("properties", {})
        if not fields.keys() & {"intent", "expression", "argument"}:
            self.learning.append(request.text)
            reply = learning_responder(request)
            if "lessons" in fields:
                reply.tool_calls[0].arguments["lessons"] = self.lessons(request)
            return reply
        if self.fails_after is not None and len(self.answers) >= self.fails_after:
            return Reply("No.", status=self.status)
        self.answers.append(request)
        return Reply(tool_calls=[ToolCall(next(iter(request.tools)), self.answer(request, fields))])

    def lessons(self, request):
        topic = re.search(r"(parcel|login|ratio)\d+", run := request.text.rpartition("<ace-run>")[2])
        rules = [tool.rule for tool in TOOLS["dev"] if tool.rule in run]
        found = rules or ([f"think of {topic[0]} now"] if topic else [])
        verdict = re.search(r"▸ feedback: (.*)", run)
        return [{"when": each, "do": each, "quote": each if rules else verdict[1]} for each in found]

    def answer(self, request, fields):
        question, guidance = request.messages[0].text, request.system.partition("\n\n")[2]
        if "argument" in fields:
            done = request.text.count("returned: ok")
            part = question.removeprefix("Please ").removesuffix(".").split(", then ")[done]
            tool, said = next((t, said) for t in TOOLS["dev"] for said in t.values if t.request.format(said) == part)
            return {"tool": tool.name, "argument": tool.values[said] if tool.rule in request.text else said}
        topic = re.search(r"(parcel|login|ratio)\d+", question)[0]
        is_told = re.search(rf"{topic}\b", guidance)
        if "intent" in fields:
            wrong = next(label for label in fields["intent"]["enum"] if label != f"{topic}?")
            return {"intent": f"{topic}?" if is_told else wrong}
        return {"formula": "a third", "expression": re.search(r"\$[\d,]+", question)[0] + ("/3" if is_told else "/x")}


@pytest.fixture
def stand_in(isolated):
    responder = StandIn()
    with ModelServer(responder) as server:
        os.environ.update(server.env)
        yield responder


def run(task, *arguments):
    common = ["--model", "openai:served", "--data", "data", "--topics", "3", "--size", "4"]
    main(["run", "out", "--task", task, *common, *arguments])
    return Path(f"out/{task}-dev-3-topics-seed-0")


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    return stop.value.code, capsys.readouterr().err


@pytest.mark.parametrize("name", TASKS)
def test_splits_share_nothing_and_the_seed_picks_only_samples(name, data):
    dev, report, again, other = (
        TASKS[name](data, split, Random(seed))
        for split, seed in [("dev", 0), ("report", 0), ("report", 0), ("report", 1)]
    )
    assert not set(dev.topics) & set(report.topics)
    for task in (dev, report):
        held_out = {sample.question for sample in task.held_out}
        assert len(held_out) == 100 and not held_out & {sample.question for sample in task.training}
        assert "hidden" not in str(task.training + task.held_out)
    assert (again.training, again.held_out) == (report.training, report.held_out)
    assert other.topics == report.topics and other.held_out != report.held_out


def test_intents_that_are_alike_go_together(data):
    for split in ("dev", "report"):
        task = TASKS["banking77"](data, split, Random(0))
        assert len({topic[:5] for topic in task.topics}) == 1
        assert sorted(sample.ground_truth for sample in task.training) == sorted(task.topics * 3)


@pytest.mark.parametrize("split", TOOLS)
def test_every_quirk_is_met_in_training_and_is_in_no_request(split):
    task = TASKS["tools"](None, split, Random(0))
    assert {name for sample in task.training for name in sample.metadata["calls"]} == set(task.topics)
    assert all(sample.ground_truth is None for sample in task.training)
    for tool in TOOLS[split]:
        assert tool.rule not in task.instructions and not tool.values.keys() & tool.values.values()


@pytest.mark.parametrize(
    ("expression", "value"),
    [(" $1,200,000 * 2.5% ", 30000), ("-2^2 + 2**3", 4), ("sqrt(16) * exp(ln(2)) / N(0)", 16), ("1e3 - .5%", 999.995)],
)
def test_expressions_have_their_value(expression, value):
    assert value_of(expression) == pytest.approx(value)


@pytest.mark.parametrize(
    "expression",
    ["", "x", "1/0", "9**9**9**9", "(-8)**.5", "1e999", "1,2", "True", "'a'*3", "abs(1)", "(1).real", "-" * 999 + "1"],
)
def test_anything_but_arithmetic_has_no_value(expression):
    with pytest.raises(ValueError):
        value_of(expression)


@pytest.mark.parametrize(
    ("task", "calls", "right"),
    [
        ("banking77", 12, {"none": 0, "examples": 4, "nearest": 4, "ace": 4}),
        ("formula", 12, {"none": 0, "examples": 4, "nearest": 4, "ace": 4}),  # 9 samples and 3 trials
        ("tools", 6, {"none": 0, "examples": 0, "nearest": 0, "rules": 4, "ace": 4}),
    ],
)
def test_each_arm_is_scored_and_kept(task, calls, right, data, stand_in, capsys):
    folder = run(task, "--arms", *right, "--label", "a")
    requests = len(stand_in.answers), len(stand_in.learning)
    run(task, "--arms", *right, "--label", "a")
    assert (len(stand_in.answers), len(stand_in.learning)) == requests
    held_out = [each["question"] for each in answers_of(folder / "none").values()]
    assert not any(question in text for question in held_out for text in stand_in.learning)

    main(["table", "out"])
    report = capsys.readouterr().out
    rows = {cells[0]: cells[1:] for cells in (line[2:-2].split(" | ") for line in report.splitlines() if "|" in line)}
    for arm, count in right.items():
        assert rows["ace-a" if arm == "ace" else arm][0] == f"{count} of 4"
    assert rows["ace-a"][1].startswith("+100 (") and rows["none"][2].startswith("-100 (")
    assert int(rows["examples"][4]) > int(rows["nearest"][4]) > int(rows["none"][4])
    assert (rows["none"][5], rows["ace-a"][5]) == ("0", str(calls))
    run(task, "--arms", "skills-only", "cases-only", "--label", "a")
    whole, skills, cases = (read(folder / f"{arm}-a/prepared.json")["prompts"] for arm in ("ace", *PARTS))
    assert "[context-" in skills[0] and "[case-" not in "".join(skills) and "[context-" not in "".join(cases)
    assert "".join(whole).count("[case-") == "".join(cases).count("[case-") > 0
    served = read(folder / "ace-a/prepared.json")["served"]
    assert served and all(f"- {text}" in report for text in served)


def test_an_outage_stops_an_arm_which_then_resumes(data, stand_in, capsys):
    stand_in.fails_after = 2
    status, message = refusal(capsys, "formula", "--arms", "none")
    assert status == 1 and "run again" in message
    stand_in.fails_after = None
    assert len(answers_of(run("formula", "--arms", "none") / "none")) == len(stand_in.answers) == 4


def test_learning_that_an_outage_stopped_is_not_kept(data, stand_in, capsys):
    stand_in.fails_after = 2
    assert refusal(capsys, "formula", "--arms", "ace", "--label", "a")[0] == 1
    stand_in.fails_after = None
    prepared = read(run("formula", "--arms", "ace", "--label", "a") / "ace-a/prepared.json")
    assert (prepared["agent_calls"], prepared["not_learned"]) == (9 + 3, 0)  # each sample, and each skill's trial


def test_a_refused_request_is_a_wrong_answer(data, stand_in):
    stand_in.status, stand_in.fails_after = 400, 3
    answers = answers_of(run("formula", "--arms", "examples") / "examples").values()
    assert [(each["is_right"], "error" in each) for each in answers] == [(True, False)] * 3 + [(False, True)]


def test_results_that_cannot_be_compared_are_not_mixed(data, stand_in, capsys):
    run("tools", "--arms", "ace", "--label", "a")
    assert "another model" in refusal(capsys, "tools", "--arms", "none", "--model", "openai:other")[1]
    assert "other options" in refusal(capsys, "tools", "--arms", "ace", "--label", "a", "--option", "concurrency=1")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tools", "--arms", "ace"], "--label"),
        (["tools", "--arms", "gepa"], "--gepa-python"),
        (["tools", "--arms", "none", "--topics", "2"], "--topics 3"),
        (["tools", "--arms", "none", "ace", "--label", "a", "--option", "colour=1"], "colour"),
        (["formula", "--arms", "rules"], "Only the tools task"),
        (["banking77", "--arms", "none"], "Check --data"),
    ],
)
def test_bad_usage_is_refused_before_any_work(arguments, cause, capsys):
    status, message = refusal(capsys, *arguments)
    assert status == 2 and cause in message and not Path("out").exists()


def test_an_environment_without_gepa_names_the_log(stand_in, capsys):
    status, message = refusal(capsys, "tools", "--arms", "gepa", "--gepa-python", sys.executable)
    assert status == 1 and "gepa.log" in message
