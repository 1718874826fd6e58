import os
import shutil
from pathlib import Path

import pytest

from ace import InsightSource, Sample, Skillbook, UpdateBatch, UpdateOperation
from ace.evaluation import evaluate, write_report
from ace.traces import prepare
from tests.evaluation.example import chromium, example_book

MARKUP = "</script><!--<script><img src=x onerror=alert(1)> $data &amp;"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser):
    """Opens a book's report, which must log no error and request nothing."""
    noticed, page = [], browser.new_page(offline=True)
    page.on("pageerror", lambda error: noticed.append(error))
    page.on("console", lambda message: noticed.append(message.text))
    page.on("request", lambda request: request.url.endswith("/r.html") or noticed.append(request.url))

    def open_report(book):
        page.goto(write_report(book, "r.html", note=MARKUP).resolve().as_uri())
        return page

    yield open_report
    page.close()
    assert noticed == []


def test_command(ace):
    assert ace("report", "--json").json["path"] == "ace-report.html"
    assert os.name == "nt" or Path("ace-report.html").stat().st_mode & 0o077 == 0
    assert "ends in .html" in ace("report", "--output", ".ace/skillbook.db", status=2).err


def test_empty_book(show):
    assert "No skills yet" in show(Skillbook()).inner_text("#skills")


def test_by_keyboard_in_the_dark_and_on_a_phone(show):
    page = show(example_book())
    assert page.locator("#plots svg").count() == 3
    assert "95% interval" in page.inner_text("#tiles")
    for key in ["Tab"] * 4 + [*"parcel"] + ["Tab"] * 3 + ["Enter"]:
        page.keyboard.press(key)
    assert page.inner_text("#found") == "1 found"
    assert "Added by live:run-4" in page.inner_text("#skills .inside")
    page.fill("#search", "")
    page.select_option("#sort", "harmful_count")
    assert "Several items" in page.inner_text("#skills summary")
    page.click("#versions details:nth-child(2) summary")
    assert "postcode too" in page.inner_text("del") and "the email" in page.inner_text("ins")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_text_stays_text(show):
    book = Skillbook(name=MARKUP)
    source = InsightSource(MARKUP, "live", "1", sample_question=MARKUP)
    book.add_skill("context", MARKUP, insight=MARKUP + "x" * 500, insight_source=source)
    book.inbox.fail(book.inbox.record(prepare({"question": MARKUP})), MARKUP)
    evaluate([Sample("q", "", "a")], lambda sample, skills: "a", skillbook=book, name=MARKUP)
    page = show(book)
    page.click("#skills summary")
    page.click("#versions summary")
    for place in ("h1", "#note", "#plots", "#skills summary", "#skills .inside", "ins", "#failures"):
        assert MARKUP in page.inner_text(place)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_ten_thousand_skills_make_a_small_page(show):
    book = Skillbook()
    adds = [UpdateOperation("ADD", "context", f"Case n{n}x", insight="Act.") for n in range(10_000)]
    book.apply_update(UpdateBatch("", adds))
    page = show(book)
    page.click("#versions summary")
    page.click("#skills button")
    assert page.locator("#skills details").count() == 125
    assert page.locator("*").count() < 5_000
    page.fill("#search", "n9876x")
    assert page.inner_text("#found") == "1 found"
