"""The page in Chromium, against what the commands say of the same store."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from ace import InsightSource, Sample, Skillbook, UpdateBatch, UpdateOperation
from ace.evaluation import evaluate, write_report
from ace.store import Spend
from ace.testing import Reply
from ace.traces import prepare
from tests.evaluation.example import LESSONS, chromium, example_book, learn

MARKUP = "</script><!--<script><img src=x onerror=alert(1)> $data &amp;"
FAILED = {"question": "Refund my order.", "success": False}
SAMPLES = [Sample(str(number), "", "yes") for number in range(15)]
# The words that a browser has split over two lines, although they would fit one.
BROKEN_WORDS = """() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/[A-Za-z]{2,20}/g)) {
    if (walker.currentNode.parentElement.closest("script, code")) break;
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser):
    """Opens a book's report on a phone. It must log no error and request nothing."""
    noticed = []
    page = browser.new_page(offline=True, has_touch=True, viewport={"width": 320, "height": 640})
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: noticed.append(error))
    page.on("console", lambda message: noticed.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or noticed.append(request.url))

    def open_report(book, note=""):
        page.goto("about:blank")
        page.goto(write_report(book, "r.html", note=note).resolve().as_uri())
        assert "[object " not in page.inner_text("body")
        return page

    yield open_report
    page.close()
    assert noticed == []


@pytest.fixture
def book():
    return Skillbook.open()


def ids_in(page, place):
    return page.locator(f"{place} .row code").all_inner_texts()


def opened(page, skill_id):
    page.evaluate("(id) => location.hash = `skill/${encodeURIComponent(id)}`", skill_id)
    page.wait_for_selector(f"dialog[open] #details > .tags code:text-is('{skill_id}')")
    return page.inner_text("#details")


def run_command(ace, page, label):
    ace(*shlex.split(page.inner_text(f"dialog .command:has-text('{label}') code"))[1:])


def right_below(limit):
    return lambda sample, skills: "yes" if skills.skill_ids and int(sample.question) < limit else "no"


def test_command(ace):
    assert ace("report", "--json").json["path"] == "ace-report.html"
    assert os.name == "nt" or Path("ace-report.html").stat().st_mode & 0o077 == 0
    assert "ends in .html" in ace("report", "--output", ".ace/skillbook.db", status=2).err


def test_empty_book(show):
    page = show(Skillbook())
    assert page.inner_text("h1") == "The agent has no skills yet." and "No run has been" in page.inner_text("#failures")


def test_the_first_screen_and_the_way_down_by_touch_and_keyboard(ace, book, show):
    page = show(example_book(book))
    status, kinds = ace("status", "--json").json, ace("failures", "--json").json["kinds"]
    sentence = "With skills the agent got 33 of 40 right, against 21 without; learning cost $0.84."
    assert page.inner_text("h1") == status["summary"] == sentence
    titles = page.locator("#failures .rank + b")
    assert titles.all_inner_texts() == [kind["title"] for kind in kinds[:5]]
    assert (box := titles.nth(2).bounding_box())["y"] + box["height"] < 640
    assert "times out" in page.inner_text("#failures") and "end user's words" in page.inner_text("#waiting")
    lift = [line.partition(": ")[2] for line in ace("status").out.splitlines() if "% success" in line]
    assert len(lift) == 2 and all(rate in page.inner_text("#helps") for rate in lift)
    assert page.evaluate("document.documentElement.scrollWidth") == 320 and page.evaluate(BROKEN_WORDS) == []

    titles.first.tap()
    page.locator("dialog a[href^='#skill']").tap()
    page.wait_for_selector("blockquote")
    skill = ace("skills", "show", "context-00001", "--json").json
    text = page.inner_text("#details")
    assert f"Policy: {LESSONS[0][1]}" in text and "Version 1: added" in text
    assert skill["harmful_count"] == page.locator("section:has(> h3:text('it harmed')) .row").count() > 0
    assert page.evaluate(BROKEN_WORDS) == [] and page.evaluate("$('dialog').scrollWidth <= $('dialog').clientWidth")
    page.locator("dialog .command button").tap()
    page.wait_for_selector("dialog button:text-matches('Copied|Selected')")
    assert page.evaluate("String(getSelection())") == "ace skills remove context-00001"
    page.locator("section:has(> h3:text('it helped')) .row").first.tap()
    page.wait_for_selector("dialog :text('ace traces show live:run-')")
    page.go_back()
    page.wait_for_selector("blockquote")

    page = show(book)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("dialog[open]")
    assert page.inner_text(":focus") == kinds[1]["title"]
    page.keyboard.press("Escape")
    page.wait_for_selector("#failures a:nth-child(2):focus")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light


def test_under_review_agents_are_given_what_ace_prompt_gives(ace, book, show):
    edited, removed = (book.add_skill("context", issue, insight=insight).id for issue, insight in LESSONS[:2])
    book.review.start()
    book.update_skill(edited, insight="Refund anywhere.")
    book.remove_skill(removed)
    learn(book, FAILED, "", LESSONS[2])
    page = show(book)
    assert ids_in(page, "#given") == ace("prompt", "--json").json["skill_ids"] == [edited, removed]
    given = page.inner_text("#given")
    assert LESSONS[0][1] in given and "anywhere" not in given and "removed" not in given
    assert ids_in(page, "#waiting") == [change["id"] for change in ace("review", "--json").json["changes"]]
    assert "Refund anywhere." in opened(page, edited)
    run_command(ace, page, "Approve")
    assert ids_in(show(book), "#given") == ace("prompt", "--json").json["skill_ids"] == [edited, "context-00003"]


def test_inherited_skills_are_given_too(ace, book, show):
    Skillbook.open(name="base").add_skill("context", "A", insight="B")
    book.add_skill("context", "C", insight="D")
    book.inherit("base")
    page = show(book)
    assert (
        ids_in(page, "#given") == ace("prompt", "--json").json["skill_ids"] == ["base/context-00001", "context-00001"]
    )
    assert "It is inherited" in opened(page, "base/context-00001") and not page.locator("dialog .command").count()


def test_a_book_that_only_inherits_is_not_said_to_have_no_skills(book, show):
    Skillbook.open(name="base").add_skill("context", "A", insight="B")
    book.inherit("base")
    evaluate(SAMPLES, lambda sample, skills: "yes" if skills else "no", skillbook=book)
    assert show(book).inner_text("h1") == "With inherited skills the agent got 15 of 15 right, against 0 without."


def test_the_page_has_no_contact_from_a_run(book):
    learn(book, {**FAILED, "question": "Mail ann@example.com."}, "Wrote to ann@example.com.", LESSONS[0])
    assert "ann@example.com" not in write_report(book, "r.html").read_text()


def test_the_commands_to_copy_work_on_any_store_and_book(ace, show):
    book = Skillbook.open("my store.db", "it's mine")
    learn(book, FAILED, "", LESSONS[0], active=False, held="A stranger said it.")
    for label, served in (("Approve", ["context-00001"]), ("Remove", []), ("Restore", ["context-00001"])):
        other = book.add_skill("harness", f"Before {label}")
        page = show(book)
        opened(page, "context-00001")
        run_command(ace, page, label)
        assert list(book.as_prompt().skill_ids) == served and book.get_skill(other.id).active


def test_ten_thousand_skills_are_not_all_given(ace, book, show):
    adds = [UpdateOperation("ADD", "context", f"Case n{n}x", insight="Act.") for n in range(10_000)]
    book.apply_update(UpdateBatch("", adds))
    page, given = show(book), ace("prompt", "--json").json["skill_ids"]
    assert f"About {len(given)} of 10,000 skills fit" in page.inner_text("#summary")
    assert page.locator("*").count() < 1_000
    while page.locator("#given .more").count():
        page.locator("#given .more").press("Enter")
    assert ids_in(page, "#given") == given
    assert page.locator("#given .row:focus").count() == 1
    page.fill("#search", "n9876x")
    assert page.inner_text("#found") == "1 found."


def test_each_model_is_a_series_and_evaluation_is_not_learning(ace, book, server, show):
    Path("test.jsonl").write_text(json.dumps({"question": "refunds", "answer": "to the card"}))
    for model in ("gpt-4o-mini", "gpt-4o"):
        book.add_skill("context", "refunds", insight=f"to the card, {model}")
        ace("eval", "test.jsonl", "--model", model)
    book.ledger.add(Spend(1, 900, 100, 0, 1_000), model="own", role="reflector", unattended=False)
    page = show(book)
    assert page.locator(".series h3").all_inner_texts() == ["test.jsonl · gpt-4o", "test.jsonl · gpt-4o-mini"]
    assert page.inner_text("h1").endswith("; learning took 1,000 tokens at an unknown price.")
    assert page.inner_text("#spend .learning .bar").endswith("1,000 tokens, price unknown")
    assert str(Spend(**ace("status", "--json").json["spend"]["evaluation"])) in page.inner_text("#spend .evaluation")
    assert "$0.00" not in page.inner_text("#spend .learning")


def test_the_verdict_of_ace_eval_is_on_the_page(ace, book, show):
    book.add_skill("context", "A", insight="B")
    Path("test.jsonl").write_text("\n".join(json.dumps({"question": str(n), "answer": "yes"}) for n in range(15)))
    Path("ten.py").write_text(
        "def agent(s, skills): return 'yes' if skills.skill_ids and int(s.question) < 10 else 'no'"
    )
    verdict = next(
        line for line in ace("eval", "test.jsonl", "--agent", "ten:agent").out.splitlines() if "points" in line
    )
    page = show(book)
    assert page.inner_text("h1") == "With skills the agent got 10 of 15 right, against 0 without."
    assert "Better: +66.7" in verdict and verdict.partition(";")[0] in page.inner_text("#helps")
    assert "Not measured" not in page.inner_text("body")
    book.add_skill("context", "C", insight="D")
    assert show(book).inner_text("h1").startswith("With version 1 the agent got 10")


def test_errors_do_not_raise_a_score(book, show):
    def agent(sample, skills):
        if skills.skill_ids and int(sample.question) >= 2:
            raise ValueError("broken")
        return "yes" if int(sample.question) < 6 else "no"

    book.add_skill("context", "A", insight="B")
    evaluate(SAMPLES, agent, skillbook=book)
    page = show(book)
    assert "2 of 15 right, against 6 without, but 13 attempts ended in an error" in page.inner_text("h1")
    without, with_skills = (bar.bounding_box()["width"] for bar in page.locator("#helps .meter > span").all())
    assert with_skills == pytest.approx(without / 3, abs=1) and "No verdict" in page.inner_text("#helps")


def test_an_estimate_is_a_series_of_its_own_and_yields_to_a_measurement(book, show):
    from ace.evaluation import ExactMatch

    book.add_skill("context", "A", insight="B")
    estimating = ExactMatch()
    estimating.is_estimate = True
    evaluate(SAMPLES, right_below(12), skillbook=book, scorer=estimating)
    assert show(book).inner_text("h1").startswith("By an estimate from logs, with skills the agent got 12 of 15")
    evaluate(SAMPLES, right_below(9), skillbook=book, scorer="exact")
    evaluate(SAMPLES, right_below(13), skillbook=book, scorer=estimating)
    page = show(book)
    assert page.inner_text("h1").startswith("With skills the agent got 9 of 15")
    assert ["estimate" in each for each in page.locator(".series h3").all_inner_texts()] == [True, False]


def test_a_wrong_key_and_a_trace_that_cannot_be_learned(ace, book, server, show, quick_retries, monkeypatch):
    from ace.testing import ModelServer, learning_responder

    Path("logs.jsonl").write_text('{"question": "Fine."}\n{"question": {"order": 7, "wish": "poison"}}')

    def learn_with(responder):
        with ModelServer(responder) as own:
            ace("learn", "logs.jsonl", "--model", "gpt-4o-mini", "--base-url", own.base_url, status=1)

    learn_with(lambda request: Reply("Incorrect API key", status=401))
    page = show(book)
    stopped = next(line for line in ace("status").out.splitlines() if line.startswith("Learning stopped"))
    assert "Learning has stopped" in page.inner_text("#summary") and page.inner_text("#learning .bad") in stopped
    learn_with(lambda r: Reply("{'detail': 'Blocked'}", status=403) if "poison" in r.text else learning_responder(r))
    text = show(book).inner_text("#learning")
    assert "logs.jsonl:2" in text and "order: 7, wish: poison" in text and "detail: Blocked" in text
    assert "{" not in text and "logs.jsonl:2" in ace("status").out


def test_search_finds_what_the_command_finds_and_survives_back(ace, book, show):
    texts = ["Refunding an order", "At the Café", "退款退回原卡", "Company policies", "Call getUserDetails", "Straße"]
    for text in texts:
        book.add_skill("context", text, insight="Act.")
    book.remove_skill(book.add_skill("context", "Old vouchers", insight="Act.").id)
    record = learn(book, {"question": "Track my parcels."}, "Guessed the carrier.")
    page = show(book)
    for query in ("refunds", "cafe", "CAFÉ", "如何退款", "policy", "user detail", "strasse", "the refund policy"):
        page.fill("#search", query)
        expected = {skill["id"] for skill in ace("skills", "search", query, "--json").json}
        assert set(ids_in(page, "#results")) == expected != set(), query
    for query, expected in (
        ("voucher", "context-00007"),
        ("parcel", record.uid),
        ("carriers", record.uid),
        ("00002", "context-00002"),
    ):
        page.fill("#search", query)
        assert ids_in(page, "#results") == [expected]
    page.fill("#search", "old")
    page.select_option("#show", "Removed skills")
    page.goto("about:blank")
    page.go_back()
    shown = ids_in(page, "#results")
    page.locator("#search").dispatch_event("input")
    assert ids_in(page, "#results") == shown


def test_forgetting_relearning_and_counters_are_told_truly(ace, book, show):
    forgotten, kept = (learn(book, FAILED, "", lesson) for lesson in LESSONS[:2])
    learn(book, FAILED, "", LESSONS[2])
    for _ in range(12):
        book.tag_skill("context-00002", 1)
    ace("forget", forgotten.uid, "--yes")
    ace("forget", "context-00003", "--yes")
    book.inbox.fail(book.inbox.add_feedback(kept.uid, {"feedback": "No."}), "It was cut off.")
    page = show(book)
    assert page.locator("#versions .row b").all_inner_texts() == [
        "Version 3: erased",
        "Version 2: 1 added",
        "Version 1: 1 added",
    ]
    assert "12 versions that changed only counters" in page.inner_text("#versions")
    told = ace("traces", "show", kept.uid, "--json").json["learning"]
    assert "what it taught before stays" in told and told in page.inner_text("#learning")
    assert "learned from runs that have since been forgotten" in opened(page, "context-00001")


def test_text_stays_text(show):
    book = Skillbook(name=MARKUP)
    source = InsightSource(MARKUP, "live", "1", sample_question=MARKUP)
    book.add_skill("context", MARKUP, insight=MARKUP + "x" * 500, insight_source=source)
    book.inbox.fail(book.inbox.record(prepare({"question": MARKUP})), MARKUP)
    evaluate([Sample("q", "", "a")], lambda sample, skills: "a", skillbook=book, name=MARKUP)
    page = show(book, MARKUP)
    for place in ("#about", "#note", "#helps", "#given", "#learning", "#results"):
        assert MARKUP in page.inner_text(place)
    assert opened(page, "context-00001").count(MARKUP) >= 4
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
