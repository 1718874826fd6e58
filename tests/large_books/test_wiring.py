import threading

import pytest

from ace import ACERunner, DeduplicationConfig, DeduplicationManager, InputError, Learner, TraceAnalyser
from ace.testing import Reply, ScriptedModel
from tests.large_books.kit import fill, twins
from tests.support import answering, requests_of, trace, write_traces


class Echo:
    requires, provides = frozenset(), frozenset({"trace"})

    def __call__(self, ctx):
        return ctx.replace(trace=ctx.sample)


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, 4),
        ({"dedup_config": DeduplicationConfig()}, 3),
        ({"dedup_manager": DeduplicationManager()}, 3),
        ({"dedup_config": DeduplicationConfig(enabled=False)}, 4),
    ],
)
def test_a_runner_judges_with_its_own_model(book, model, options, left):
    twins(book)
    TraceAnalyser.from_model(model, skillbook=book, dedup_interval=2, **options).run([trace(1), trace(2)])
    assert len(book.skills()) == left


@pytest.mark.parametrize(("options", "switch", "left"), [({}, "", 2), ({"dedupe": False}, "", 3), ({}, "off", 3)])
def test_adapters_consolidate_unless_told(book, model, monkeypatch, options, switch, left):
    monkeypatch.setenv("ACE_DEDUPE", switch)
    twins(book)
    ACERunner.from_steps([Echo()], model, skillbook=book, dedup_interval=1, **options).run([trace(1)])
    assert len(book.skills()) == left


def test_learners_that_see_one_trace_each_still_consolidate_now_and_then(book, model):
    fill(book, 1)
    fill(book, 1)
    seen = []
    for lesson in range(9):
        with Learner(model) as learner:
            learner.record(trace(lesson))
        seen.append(len(requests_of(model, "consolidator")))
    assert seen == [0] * 7 + [1, 1] and len(book.skills()) == 10


def test_a_failure_is_told_and_fails_no_trace(book, ace, caplog):
    twins(book)
    model = ScriptedModel(answering("consolidator", lambda _: Reply("Refused.", status=400)))
    (result,) = TraceAnalyser.from_model(model, skillbook=book, dedupe=True, dedup_interval=1).run([trace(1)])
    assert result.error is None and book.inbox.counts()["learned"] == 1
    assert "Could not consolidate" in caplog.text and "consolidation failed" in ace("status").out
    assert DeduplicationManager().nominate(book).groups, "the pair is tried again"


def test_a_secret_in_a_judges_error_is_neither_logged_nor_stored(book, model, ace, caplog):
    class Judge:
        def judge(self, groups):
            raise InputError("Cannot reach https://judge:hunter2-of-it@example.invalid")

    twins(book)
    manager = DeduplicationManager(judge=Judge())
    TraceAnalyser.from_model(model, skillbook=book, dedup_manager=manager, dedup_interval=1).run([trace(1)])
    for text in (caplog.text, ace("status").out):
        assert "Cannot reach" in text and "hunter2" not in text


def test_learning_goes_on_while_the_judge_thinks(book):
    twins(book)
    last_learned, waited = threading.Event(), []

    class Watch:
        requires = provides = frozenset()

        def __call__(self, ctx):
            if book.inbox.counts()["learned"] == 60:
                last_learned.set()
            return ctx

    model = ScriptedModel(answering("consolidator", lambda _: waited.append(last_learned.wait(60))))
    analyser = TraceAnalyser.from_model(model, skillbook=book, dedupe=True, extra_steps=[Watch()])
    assert all(result.error is None for result in analyser.stream([trace(lesson) for lesson in range(60)]))
    assert waited == [True] and len(book.skills()) == 61


def test_a_manager_of_ones_own_is_asked_for_its_report_at_the_interval(book, model):
    asked = []

    class Reporter:
        def get_similarity_report(self, skillbook):
            asked.append(len(skillbook.skills()))

    options = {"dedup_manager": Reporter(), "dedup_interval": 2, "concurrency": 1}
    TraceAnalyser.from_model(model, skillbook=book, **options).run([trace(lesson) for lesson in range(5)])
    assert asked == [2, 4]


def test_ace_learn_consolidates_before_it_ends(book, ace, server):
    twins(book)
    ace("learn", write_traces("runs.jsonl", [trace(1)]), "--model", "openai:gpt-4o-mini")
    assert len(book.skills()) == 2


def test_ace_dedupe(book, ace, server):
    first, second = twins(book)
    before = book.version
    (group,) = ace("dedupe", "--dry-run", "--json", "--model", "openai:gpt-4o-mini").json["groups"]
    assert {each["id"] for each in group} == {first, second} and not server.requests and book.version == before
    ace("dedupe", "--model", "openai:gpt-4o-mini", "--max-cost", 0, status=1)
    done = ace("dedupe", "--json", "--model", "openai:gpt-4o-mini").json
    assert [(each["id"], each["change"]) for each in done["changes"]] == [(second, "removed")]
    assert done["spend"]["requests"] == 1 and book.version == before + 1
    assert "No change" in ace("dedupe").out and len(server.requests) == 1
