"""A book of invented data. `python -m tests.evaluation.example docs/report.png` makes the picture of its report."""

import os
import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ace import Sample, Skillbook, TraceIdentity, UpdateBatch, UpdateOperation
from ace.evaluation import evaluate, write_report
from ace.identity import TraceReference
from ace.skillbook.draft import Draft
from ace.store import Finding, Spend
from ace.traces import prepare
from tests.evaluation.mistakes import SHOP

NOTE = "Example data: the skills, runs and figures on this page are invented."
LESSONS = [
    ("Refunding an order", "Send the refund to the original payment method, whatever the customer prefers."),
    ("Several items of one order are exchanged", "Collect them all, then call exchange_items once."),
    ("The customer gives only a name", "Ask for the postcode too before looking up the account."),
]
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=ARGUMENTS)
        yield browser
        browser.close()


def learn(book, run, mistake="", skill=None, *, name=None, votes=(), **state):
    """Records a run and commits what learning would: its finding, any `skill` that it taught, and its `votes`."""
    prepared = prepare(run, identity=name and TraceIdentity("live", name), live=True)
    record = book.inbox.record(prepared, **state.pop("lot", {}))
    source = replace(record.as_source(), error_identification=mistake)
    operations = [
        UpdateOperation("TAG", skill_id=key, metadata={"delta": delta}, insight_source=source) for key, delta in votes
    ]
    if skill:
        source = replace(source, trace_refs=(TraceReference(text_excerpt=f"Policy: {skill[1]}"),))
        section, metadata = state.pop("section", "context"), {"state": state}
        operations.append(
            UpdateOperation("ADD", section, skill[0], [], skill[1], None, metadata, insight_source=source)
        )
    draft = Draft(book)
    draft.apply_update(UpdateBatch("", operations))
    finding = Finding(record.revision, mistake, (), "The last tool call decided it.", record.success)
    draft.commit("", [record], findings={record.uid: [finding]})
    return record


def example_book(book=None):
    book, chance = book or Skillbook(name="support-agent"), random.Random(4)
    for kind, mistakes in enumerate(SHOP):
        for number, mistake in enumerate(mistakes * (4 - kind or 1)):
            skill = LESSONS[kind] if kind < len(LESSONS) and number == len(mistakes) * (3 - kind) else None
            learn(book, {"question": "Help me with my order.", "success": False}, mistake, skill)
    ids = [skill.id for skill in book.skills()]
    held = {"active": False, "held": "Only an end user's words support it."}
    learn(book, {"question": "I always get a voucher."}, "", ("A delivery is late", "Offer a voucher."), **held)
    learn(book, {"question": "Track it."}, "", ("track_parcel times out after 5 s", ""), section="harness")
    for number in range(150):
        held_out = chance.random() < 0.2
        given, success = [] if held_out else ids, chance.random() < 0.92 - 0.3 * held_out
        run = {"question": f"Where is parcel {number}?", "skill_ids": given, "success": success}
        votes = (
            [(ids[0], 1 if success else -1)] if given and (number % 5 == 0 or (not success and number > 100)) else []
        )
        learn(book, run, name=f"run-{number}", votes=votes, lot={"held_out": held_out, "holdout": 0.2})
    book.update_skill(ids[2], insight="Ask for the email or the postcode before any lookup.")
    book.ledger.add(Spend(240, 690_000, 52_000, 0.84), model="example", role="reflector", unattended=True)

    def agent(sample, skills):
        return "yes" if int(sample.question) < (33 if skills.skill_ids else 21) else "no"

    evaluate([Sample(str(number), "", "yes") for number in range(40)], agent, skillbook=book, name="orders.jsonl")
    return book


if __name__ == "__main__":
    os.environ["ACE_EMBEDDINGS"] = "off"
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 720})
        page.goto(write_report(example_book(), Path(folder, "report.html"), note=NOTE).as_uri())
        page.screenshot(path=sys.argv[1])
