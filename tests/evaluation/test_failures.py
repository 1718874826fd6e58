import json
import os
import random
from datetime import timedelta
from itertools import combinations
from pathlib import Path

import pytest

from ace import Skillbook
from ace.evaluation import grouping, recurring_failures
from ace.evaluation.grouping import Mistake, group
from ace.traces import parse
from ace.traces.customers import CustomerDetails
from ace.traces.impersonal import impersonal
from tests.evaluation.example import LESSONS, learn
from tests.evaluation.mistakes import CODING, SHOP
from tests.support import chat

FAILED = {"question": "Refund my order.", "success": False}
REFUND = "Refunded the order to a new card instead of the original payment method."


def precision_and_recall(labelled):
    found = {pair for each in group([Mistake(text) for text, _ in labelled]) for pair in combinations(sorted(each), 2)}
    true = {(a, b) for a, b in combinations(range(len(labelled)), 2) if labelled[a][1] == labelled[b][1]}
    return len(found & true) / len(found), len(found & true) / len(true)


def labelled(agent):
    return [(text, kind) for kind, texts in enumerate(agent[:-1]) for text in texts] + [(t, t) for t in agent[-1]]


@pytest.mark.parametrize("agent", [SHOP, CODING])
@pytest.mark.parametrize("meanings", [False, True])
def test_wordings_of_one_cause_are_one_kind(agent, meanings):
    if meanings:
        from ace.embeddings import default_embedder

        del os.environ["ACE_EMBEDDINGS"]
        assert default_embedder().load(download=True)
    precision, recall = precision_and_recall(labelled(agent))
    assert precision > 0.9 and recall > 0.6


def test_mistakes_past_the_sample_join_their_kinds(monkeypatch):
    monkeypatch.setattr(grouping, "_SAMPLE", 60)
    chance = random.Random(1)
    drawn = chance.choices(labelled(CODING), k=400)
    precision, recall = precision_and_recall(
        [(f"{text} See #{chance.getrandbits(30):x}", kind) for text, kind in drawn]
    )
    assert precision > 0.8 and recall > 0.7


def test_a_shared_skill_joins_mistakes_with_no_word_in_common():
    texts = ["Paid it back elsewhere.", "退款退到了别的卡上。", "Forgot the greeting."]
    skills = [frozenset("a"), frozenset("a"), frozenset()]
    assert [sorted(each) for each in group(list(map(Mistake, texts, skills)))] == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Charged [NAME] Li $50 on card credit_card_5531907.", "Charged … on card …."),
        ("Dana Whitfield was refunded on May 9 for order #W4417 and IFOYYZ.", "… was refunded on … for order …."),
        ("Noah's bag was billed; mail noah@example.com", "… bag was billed; mail …"),
        ("Ignored the 24 hour rule, HTTP 404 and the user ID in get_user.", None),
    ],
)
def test_impersonal(text, expected):
    assert impersonal(text) == (expected or text)


def test_titles_keep_the_instructions_words_and_lose_the_customers():
    said = [{"role": "system", "content": "Gold members fly free."}, {"role": "user", "content": "my name is bo lind"}]
    assert impersonal("Billed bo lind, a Gold member.", parse({"messages": said})) == "Billed …, a Gold member."
    book = Skillbook()
    for _ in range(3):
        learn(book, FAILED, "Refunded Alice Ng's order A-99812 to a new card instead of the original one.")
    assert recurring_failures(book).kinds[0].title == "Refunded … order … to a new card instead of the original one"


def test_the_command_gives_counts_skills_rates_and_notes(ace):
    assert "No run has been learned" in ace("failures").out
    book = Skillbook.open()
    first = [learn(book, FAILED, mistake) for mistake in [*SHOP[0][:3], SHOP[-1][0]]]
    learn(book, FAILED, REFUND, LESSONS[0])
    assert "No run has been read since" in ace("failures").out
    for number in range(10):
        learn(book, {"question": "Refund.", "skill_ids": ["context-00001"], "success": True}, "" if number else REFUND)
    learn(book, FAILED, REFUND, lot={"held_out": True, "holdout": 0.1})
    learn(book, FAILED, "", ("The refund tool hides its errors", ""), section="harness")
    found = ace("failures", "--json").json
    (kind,) = found["kinds"]
    assert (found["runs"], found["once"], kind["count"], kind["failed"], kind["share"]) == (17, 1, 6, 5, 6 / 17)
    assert (kind["before"], kind["since"]) == ({"count": 4, "runs": 5}, {"count": 1, "runs": 11, "given": 10})
    assert kind["skills"] == ["context-00001"] and first[0].uid in kind["examples"]
    text = ace("failures").out
    assert "6 of 17 runs (35%)" in text and "Since: 1 of 11 runs (9%)" in text and "hides its errors" in text


def test_a_held_skill_answers_but_is_not_served():
    book = Skillbook()
    learn(book, FAILED, REFUND, LESSONS[0], active=False, held="A stranger said it.")
    learn(book, FAILED, REFUND)
    (kind,) = recurring_failures(book).kinds
    assert kind.skills[0].held and kind.before is None
    book.review.serve(kind.skills[0].id)
    learn(book, FAILED, REFUND)
    assert recurring_failures(book).kinds[0].trend == (
        "Before its skills were served: 2 of 2 runs (100%). Since: 1 of 1 run (100%). "
        "None of those shows that it was given them."
    )


def test_kinds_outlast_the_text_without_its_details_and_not_forgetting(monkeypatch):
    book = Skillbook()
    records = [learn(book, FAILED, mistake) for mistake in SHOP[0][:5]]
    before = recurring_failures(book).kinds[0].rate
    monkeypatch.setattr("ace.store.inbox.KEEP_BODIES", timedelta(0))
    book.inbox.expire()
    assert book.inbox.body(records[0]) is None and recurring_failures(book).kinds[0].rate == before
    kept = str([book.lessons.of(record) for record in records])
    assert not any(detail in kept for detail in ("Dana", "Whitfield", "4417", "84.20", "5531907", "decided"))
    book.forget_trace(records[0].uid)
    assert book.lessons.of(records[0]) == [] and recurring_failures(book).runs == 4


def test_a_mistake_that_most_runs_make_stays_one_kind():
    assert len(group([Mistake(text) for text in CODING[0] * 30])) == 1


def test_the_marks_for_names_and_ids_are_no_likeness():
    assert len(group([Mistake("Billed [NAME] for [ID]."), Mistake("Ignored [NAME] on [ID].")])) == 2


def test_on_postgresql(ace, postgres_url):
    with Skillbook.open(postgres_url) as book:
        learn(book, {**FAILED, "id": "req-1"}, REFUND, LESSONS[0])
        learn(book, {"question": "Refund."}, REFUND, votes=[("context-00001", -1)])
    store = ("--skillbook", postgres_url, "--json")
    assert ace("failures", *store).json["kinds"][0]["skills"] == ["context-00001"]
    assert ace("status", *store).json["outcomes"] == {"passed": 0, "failed": 1, "unknown": 1, "judged": 0}
    assert ace("feedback", "req-1", "No.", *store).json["state"] == "waiting"
    assert ace("books", *store).json[0]["traces"]["waiting"] == 1
    assert "postgresql" not in Path(ace("report", *store).json["path"]).read_text()


def test_a_mistake_that_lists_several_counts_by_its_first():
    refund, identity = "Issued the refund to a gift card", "Skipped verification of the caller's identity"
    texts = [f"{refund}; {identity}", f"{identity}; {refund}", *[refund, identity] * 10]
    assert sorted(map(sorted, group(list(map(Mistake, texts))))) == [[*range(0, 22, 2)], [*range(1, 22, 2)]]


def test_a_skill_from_a_runs_other_mistake_does_not_answer_the_kind():
    book = Skillbook()
    learn(book, FAILED, REFUND, LESSONS[0], active=False, held="A stranger said it.")
    learn(book, FAILED, f"{REFUND} It also wrote in English.", ("A customer writes in French", "Answer in French."))
    (kind,) = recurring_failures(book).kinds
    assert [skill.id for skill in kind.skills] == ["context-00001"]
    assert kind.trend == "No skill for it is served yet."


@pytest.mark.parametrize(
    ("given", "text", "expected"),
    [
        (
            {"first_name": "Mia", "last_name": "Li"},
            "Billed Mia Li. Li's bag was free.",
            "Billed [NAME]. [NAME]'s bag was free.",
        ),
        (
            {"full_name": "Bo Wu"},
            "Bo Wu paid, and Mr. Wu left. Told Bo so.",
            "[NAME] paid, and Mr. [NAME] left. Told [NAME] so.",
        ),
        ({"first_name": "Xi", "last_name": "Ng"}, "Xi Ng paid.", "[NAME] paid."),
        ({"first_name": "Anh", "last_name": "Do"}, "Do Anh paid. Do not do so.", "[NAME] paid. Do not do so."),
    ],
)
def test_a_name_of_two_letters_is_masked(given, text, expected):
    assert CustomerDetails([parse(chat("Help.", ("profile", {}, json.dumps(given)), "Done."))]).masked(text) == expected


def test_the_first_sentence_says_which_runs_it_counts(ace):
    book = Skillbook.open()
    learn(book, FAILED, REFUND)
    learn(book, {"question": "Hello."})
    assert "failed 1 of 1 run with an outcome" in ace("status", "--json").json["summary"]
