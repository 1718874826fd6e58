import asyncio
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from ace import ACE, ACERunner, Agent, AgentOutput, Learner, Sample, Skillbook
from ace.errors import InputError
from ace.evaluation import (
    ModelJudge,
    NumericMatch,
    Outcomes,
    evaluate,
    evaluate_async,
    lift,
    read_samples,
    skill_outcomes,
    write_report,
)
from ace.evaluation.scoring import environment_for
from ace.testing import Reply, ScriptedModel, ToolCall
from ace.traces import prepare
from tests.support import trace, write_traces

SAMPLES = [Sample(f"About topic{n}", ground_truth=f"tool{n}") for n in (1, 2, 3)]
SAMPLES.append(Sample("About topic4", ground_truth="I do not know"))
KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.fixture
def book():
    book = Skillbook.open()
    for number in (1, 2, 4):
        book.add_skill("context", f"topic{number}", insight=f"tool{number}")
    write_traces("d.jsonl", [{"question": s.question, "answer": s.ground_truth} for s in SAMPLES])
    return book


def state(book):
    return book.dumps(), book.version, book.inbox.counts()


def by_rule(sample, skills):
    topic = sample.question.split()[-1]
    return topic.replace("topic", "tool") if topic in skills else "I do not know"


async def by_rule_async(sample, skills):
    return by_rule(sample, skills)


def test_command(ace, server, book):
    before = state(book)
    shown = ace("eval", "d.jsonl", "--model", "gpt-4o-mini", "--min-gain", 0.25, "--workers", 3, "--json").json
    assert (shown["baseline"]["correct"], shown["candidate"]["correct"], shown["gain"]["value"]) == (1, 2, 0.25)
    assert ([flip["sample"] for flip in shown["fixed"]], shown["broken"][0]["candidate"]["answer"]) == ([1, 2], "tool4")
    sides = [shown[side]["spend"]["input_tokens"] for side in ("baseline", "candidate")]
    assert sides[0] < sides[1]
    assert sum(sides) == server.input_tokens == book.ledger.total().input_tokens
    assert (
        "No clear difference: +25.0"
        in ace("eval", "d.jsonl", "--model", "gpt-4o-mini", "--min-gain", 0.3, status=1).out
    )
    assert (state(book), server.request_count, book.notes.starting_with("ace.answers")) == (before, 16, {})
    assert "no version 9" in ace("eval", "d.jsonl", "--model", "gpt-4o-mini", "--version", 9, status=2).err
    assert "Cannot load" in ace("eval", "d.jsonl", "--agent", "missing:agent", status=2).err


def test_two_versions_ignore_review_and_later_commits(book):
    book.review.start()
    book.remove_skill("context-00003")

    def agent(sample, skills):
        book.remove_skill("context-00001")
        return by_rule(sample, skills)

    result = evaluate(SAMPLES[::-1], agent, skillbook=book, baseline=3)
    assert (result.fixed, result.broken) == ([0], [])


def test_every_kind_of_agent_leaves_the_book_alone(book, model):
    from langchain_core.runnables import RunnableLambda

    from ace_langchain import LangChain

    learner, runner = Learner(model, skillbook=book, holdout=1), ACE.from_model(model, skillbook=book)

    def wired(sample, _):
        prompt = learner.prompt(sample.question)
        learner.feedback(learner.record(trace(1), prompt=prompt), "Bad.")
        runner.run([sample])
        learner.wait()
        return by_rule(sample, prompt)

    def chain(text):
        return by_rule(
            Sample(next(line for line in text.splitlines() if "About" in line)), text.replace("About topic", "")
        )

    adapter = LangChain.from_model(
        RunnableLambda(chain), ace_model=model, skillbook=book, inject=lambda text, skills: f"{skills}\n{text}"
    )
    book.inbox.record(prepare(trace(5)))
    before = state(book)
    for agent in (model, Agent(model), runner, by_rule_async, wired, adapter):
        result = asyncio.run(evaluate_async(SAMPLES, agent, skillbook=book, workers=2))
        assert (result.fixed, result.broken, result.passes()) == ([0, 1], [3], True), result.candidate.errors
    assert state(book) == before


def test_own_agent_by_name(ace, book, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_own.py").write_text(
        "import ace, threading\nlearner = ace.Learner()\n"
        "def answer(sample, skills):\n    print('noise')\n"
        "    thread = threading.Thread(target=learner.record, args=['run']); thread.start(); thread.join()\n"
        "    return skills\n"
        "def score(sample, answer):\n    return 0.5 if answer else 0\n"
    )
    before = state(book)
    shown = ace("eval", "d.jsonl", "--agent", "my_own:answer", "--scorer", "my_own.py:score", "--json").json
    assert (shown["gain"]["value"], state(book)) == (0.5, before)


def test_errors_are_not_wrong_answers_and_text_is_redacted(book):
    def agent(sample, skills):
        if skills and "topic4" in sample.question:
            raise RuntimeError(f"bad key {KEY}")
        return f"{by_rule(sample, skills)} {KEY}"

    result = evaluate(SAMPLES, agent, skillbook=book)
    side = result.to_dict()["candidate"]
    assert (side["correct"], side["wrong"], side["errors"], len(result.pairs), result.passes(0)) == (2, 1, 1, 3, False)
    assert len(saved := book.notes.starting_with("ace.answers")) == 7
    assert KEY not in json.dumps([result.to_dict(), saved])


def test_resumes_only_the_same_evaluation(server, book):
    def interrupted(agent="gpt-4o-mini", **options):
        return evaluate(SAMPLES, agent, skillbook=book, max_cost=0.0004, **options)

    first = interrupted()
    assert "limit" in first.stopped and 0 < first.spend.cost <= 0.0004 and not first.passes()
    for other in ("gpt-4o", Agent("gpt-4o-mini", prompt_template="Be brief. {skillbook} {question}")):
        assert evaluate(SAMPLES, other, skillbook=book).resumed == 0
    assert evaluate(SAMPLES, "gpt-4o-mini", skillbook=book, scorer="exact").resumed == 0
    assert evaluate(SAMPLES, "gpt-4o-mini", skillbook=book, baseline=1, version=2).resumed == 0
    rest = evaluate(SAMPLES, "gpt-4o-mini", skillbook=book)
    assert (rest.resumed, rest.spend.requests, rest.fixed) == (first.spend.requests, 8 - rest.resumed, [0, 1])


def test_own_agent_resumes_only_when_asked(book):
    def agent_with(prompt):
        def agent(sample, skills):
            if "topic4" in sample.question:
                raise RuntimeError(prompt)
            return "x"

        return agent

    runs = [("a", None), ("a", None), ("b", True), ("a", False)]
    assert [evaluate(SAMPLES, agent_with(p), skillbook=book, resume=r).resumed for p, r in runs] == [0, 0, 6, 0]


def test_spend_that_an_agent_reports_is_limited(book):
    def agent(sample, skills):
        return AgentOutput(reasoning="", final_answer="x", raw={"usage": {"input_tokens": 9, "cost": 1}})

    result = evaluate(SAMPLES, agent, skillbook=book, max_cost=3.5)
    assert (result.spend.cost, book.ledger.total().cost, result.baseline.spend.cost) == (3, 3, 2)
    assert result.stopped


def test_an_adapter_that_reports_usage_is_priced(server, book):
    from ace_claude import ClaudeSDK

    result = evaluate(SAMPLES, ClaudeSDK.from_model("claude-sonnet-5", skillbook=book))
    assert (result.fixed, result.spend.input_tokens) == ([0, 1], server.input_tokens)
    assert 0 < result.baseline.spend.cost < result.candidate.spend.cost


def test_warns_of_samples_that_were_learned_from(model, caplog):
    runner, preamble = ACE.from_model(model), "Read this first. " * 40
    runner.run([Sample("Name it.", "a", "x"), Sample(preamble + "One?", "", "x")])
    samples = [
        Sample(q, c, "x")
        for q, c in [("name  it.", "a"), ("Name it.", "b"), (preamble + "One?", ""), (preamble + "Two?", "")]
    ]
    assert evaluate(samples, runner).learned_from == [0, 2]
    assert "learned from 2 of these 4" in caplog.text


@pytest.mark.parametrize(
    ("scorer", "answer", "truth", "score"),
    [
        ("exact", " Paris ", "paris", 1),
        ("exact", "Paris or Rome", "Paris", 0),
        ("numeric", "3 x 400 = $1,200.00", "1200.0", 1),
        ("numeric", "1200 or 5", "1200", 0),
        ("numeric", "none", "0", 0),
        (NumericMatch(0.01), "-100.9", "-100", 1),
    ],
)
def test_scorers(scorer, answer, truth, score):
    result = environment_for(scorer).evaluate(Sample("q", "", truth), AgentOutput(reasoning="", final_answer=answer))
    assert result.metrics["correct"] == score


def test_numeric_reads_a_power_as_one_number(book):
    samples = [Sample("q", ground_truth=truth) for truth in ("-0.00001", "-1E-5", "5")]
    result = evaluate(samples, lambda sample, skills: -1e-05, skillbook=book, scorer="numeric")
    assert result.candidate.scores == {0: 1, 1: 1, 2: 0}


def test_judge(book):
    def judge(request):
        verdict = {"reason": "Seen.", "correct": "<ace-given>\ntool" in request.text}
        return Reply(tool_calls=[ToolCall("verdict", verdict)])

    result = evaluate(SAMPLES, by_rule, skillbook=book, scorer=ModelJudge(ScriptedModel(judge)))
    assert (result.fixed, result.spend.requests, result.candidate.spend.requests) == ([0, 1, 3], 8, 0)


def test_bad_input_is_refused_before_any_answer(book):
    for samples, agent, scorer in [
        ([], by_rule, None),
        ([Sample("q")], by_rule, None),
        (SAMPLES[3:], by_rule, "numeric"),
        (SAMPLES, by_rule, "fuzzy"),
        (SAMPLES, lambda question: "x", None),
        (SAMPLES, by_rule, lambda answer: True),
        (SAMPLES, by_rule, by_rule_async),
    ]:
        with pytest.raises(InputError):
            evaluate(samples, agent, skillbook=book, scorer=scorer)


@pytest.mark.parametrize(
    ("code", "status"),
    [("def run(sample, skills): exit(0)", 1), ("async def run(sample, skills): exit(0)", 1), ("exit(0)", 2)],
)
def test_an_agent_that_exits_does_not_pass(ace, book, monkeypatch, code, status):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "leaver", raising=False)
    Path("leaver.py").write_text(f"from sys import exit\n{code}")
    ace("eval", "d.jsonl", "--agent", "leaver:run", "--min-gain", 0.1, status=status)


def test_a_judge_model_without_the_judge_is_refused(ace, book):
    ace("eval", "d.jsonl", "--model", "gpt-4o-mini", "--judge-model", "gpt-4o", status=2)


def test_what_an_agent_does_to_its_sample_reaches_no_other_side(book):
    def chat(sample, skills):
        sample.metadata["messages"].append(skills)
        return len(sample.metadata["messages"])

    result = evaluate([Sample("q", ground_truth="1", metadata={"messages": []})], chat, skillbook=book)
    assert result.pairs == {0: (1, 1)}


def test_numbers_in_samples_stay_numbers():
    Path("n.jsonl").write_text('{"question": "a", "answer": 1.50, "margin": 0.5}\n{"question": "b", "answer": [2.5]}')
    first, second = read_samples("n.jsonl")
    assert (first.ground_truth, first.metadata, second.ground_truth) == ("1.50", {"margin": 0.5}, "[2.5]")


def test_lift_counts_only_runs_drawn_by_lot(ace, monkeypatch):
    book = Skillbook.open()

    def live(count, holdout, success):
        with Learner(skillbook=book, holdout=holdout, learn_from="none") as learner:
            for _ in range(count):
                prompt = learner.prompt()
                learner.record("run", prompt=prompt, success=success(prompt))

    live(3, 0.5, lambda _: False)  # there are no skills yet
    skill = book.add_skill("context", "topic", insight="tool")
    live(3, 0, lambda _: False)
    assert lift(book) is None
    draws = iter([0.1, 0.9] * 100)
    monkeypatch.setattr("ace.runners.learner.random.random", lambda: next(draws))
    live(4, 0.2, lambda _: False)
    assert "too little data: 2 conversations with skills and 2 held out" in ace("status").out
    live(40, 0.5, bool)
    live(2, 0.5, lambda _: None)
    shown = ace("status", "--json").json["lift"]
    assert shown["with_skills"] == {"succeeded": 20, "failed": 0, "unknown": 1}
    assert shown["held_out"] == {"succeeded": 0, "failed": 20, "unknown": 1}
    assert 0.7 < shown["gain"]["low"] < shown["gain"]["value"] == 1
    assert vars(skill_outcomes(book)[skill.id]) == {"succeeded": 20, "failed": 5, "unknown": 1}
    assert "20 succeeded, 5 failed, 1 with no outcome" in ace("skills", "show", skill.id).out


def test_on_postgres(postgres_url):
    with Skillbook.open(postgres_url) as book:
        skill = book.add_skill("context", "topic1", insight="tool1")
        run = prepare({"question": SAMPLES[0].question, "skill_ids": [skill.id], "success": True})
        record = book.inbox.record(run, holdout=0.1)
        with book.database.write() as connection:
            book.inbox.mark_learned(connection, record)
        result = evaluate(SAMPLES, by_rule, skillbook=book)
        assert (result.fixed, result.learned_from) == ([0], [0])
        assert lift(book).with_skills == skill_outcomes(book, skill.id)[skill.id] == Outcomes(succeeded=1)
        assert "topic1" in write_report(book).read_text(encoding="utf-8")


def test_an_adapters_error_is_reported_as_its_trace_masked_it(book):
    class Browse:
        requires, provides = frozenset({"sample"}), frozenset({"trace"})

        def __call__(self, ctx):
            done = ctx.with_result(SimpleNamespace(success=False, error="No field for tulip"), ctx.skills_for(""))
            return done.replace(trace={"error": "No field for <secret>pin</secret>"})

    errors = evaluate(SAMPLES[:1], ACERunner.from_steps([Browse()]), skillbook=book).candidate.errors
    assert errors == {0: "No field for <secret>pin</secret>"}
