"""A book of invented data. `python -m tests.evaluation.example docs/report.png` makes the picture of its report."""

import os
import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import insert, update

from ace import InsightSource, Skillbook, TraceIdentity, UpdateBatch, UpdateOperation
from ace.evaluation import write_report
from ace.evaluation.intervals import rate
from ace.evaluation.trials import SCORE_NOTES
from ace.store import Spend
from ace.store.tables import ledger, versions
from ace.traces import prepare

NOTE = "Example data: the skills, runs and figures on this page are invented."
LESSONS = [
    ("A customer asks to change a paid order", "Check its status first: only pending orders can be edited."),
    ("A refund goes to a gift card", "Say that it arrives at once, and do not quote the 5 to 7 days for cards."),
    (
        "Several items of one order are exchanged",
        "Collect them all, then call exchange_items once. A second call fails.",
    ),
    ("The customer gives only a name", "Ask for the postcode too before looking up the account."),
    ("A parcel is marked delivered but missing", "Open a carrier claim before offering a replacement."),
    ("A discount code is refused", "Check the basket's total without shipping against the code's minimum."),
    ("The address changes after dispatch", "Send the carrier's redirect link; the order itself cannot change."),
    ("A customer is upset about a delay", "Offer a voucher straight away."),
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


def example_book():
    book, chance = Skillbook(name="support-agent"), random.Random(4)
    for number, (issue, insight) in enumerate(LESSONS):
        source = InsightSource(
            f"live:run-{number}", "live", f"run-{number}", sample_question=issue, learning_text=insight
        )
        add = UpdateOperation("ADD", "context", issue, ["orders"], insight, insight_source=source)
        book.apply_update(UpdateBatch("A failed run showed a rule that the book lacked.", [add]), source="learn")
    book.rollback(7, reason="Epoch 3 (version 8) scored 84 of 120 on validation, and version 7 scored 93.")
    ids = [skill.id for skill in book.skills()]
    votes = [(key, 1) for rank, key in enumerate(ids) for _ in range(41 // (rank + 1))] + [(ids[2], -1), (ids[5], -1)]
    tags = [UpdateOperation("TAG", skill_id=key, metadata={"delta": delta}) for key, delta in votes]
    edit = UpdateOperation("UPDATE", skill_id=ids[3], insight="Ask for the email or the postcode before any lookup.")
    book.apply_update(UpdateBatch("Later runs confirmed most skills.", [*tags, edit]), source="learn")
    book.pin_skill(ids[0])
    for number in range(600):
        held_out = chance.random() < 0.2
        given = [] if held_out else ids[: 1 + number // 70]
        run = {
            "question": "Where is my order?",
            "skill_ids": given,
            "success": chance.random() < 0.78 - 0.17 * held_out,
        }
        trace = prepare(run, identity=TraceIdentity("live", f"run-{number}"))
        record = book.inbox.record(trace, held_out=held_out, holdout=0.2)
        book.mark_used(given)
        if number == 77:
            book.inbox.fail(record, "The reflector got no usable answer: the reply was cut off.")
        else:
            with book.database.write() as connection:
                book.inbox.mark_learned(connection, record)
    with book.database.write() as connection:
        for number, day in enumerate([1, 2, 2, 3, 5, 6, 8, 10, 11, 13, 14], 1):
            at = f"2026-12-{day:02}T{8 + number:02}:20:00+00:00"
            connection.execute(update(versions).filter_by(version=number).values(created_at=at))
        for day in range(1, 15):
            tokens = chance.randint(60_000, 130_000) * (3 if day in (2, 10) else 1)
            key = {"day": f"2026-12-{day:02}", "book": book.name, "model": "example", "role": "", "unattended": True}
            connection.execute(insert(ledger).values(**key, **asdict(Spend(90, tokens, tokens // 9, tokens / 1e6))))
    for version, right in {0: 66, 3: 80, 7: 93, 8: 84, 11: 96}.items():
        note = {"name": "validation.jsonl", "series": "a", "version": version, "scored": 120, "errors": 0}
        book.notes.set(f"{SCORE_NOTES}{version:02}", {**note, "score": asdict(rate(right, 120))})
    return book


if __name__ == "__main__":
    os.environ["ACE_EMBEDDINGS"] = "off"
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 922})
        page.goto(write_report(example_book(), Path(folder, "report.html"), note=NOTE).as_uri())
        page.screenshot(path=sys.argv[1])
