"""`ace status`."""

from dataclasses import asdict
from itertools import islice

from ace.cli.common import BookOption, JsonFlag, StoreOption, emit_json, open_book, plural, say

_FAILURES_SHOWN = 20


def status(store: StoreOption = None, name: BookOption = "default", as_json: JsonFlag = False) -> None:
    """Show the book's size, its inbox with any failures, what was spent, and the lift over held-out runs."""
    from ace.evaluation import lift
    from ace.store.notes import LAST_CONSOLIDATION

    book = open_book(store, name)
    approved, held = book.review.approved, len(book.review.pending())
    unconsolidated = (book.notes.get(LAST_CONSOLIDATION) or {}).get("error")
    stats, counts = book.stats(), book.inbox.counts()
    failures = list(islice(book.inbox.records("failed"), None if as_json else _FAILURES_SHOWN))
    paused, measured = book.inbox.pause_cause(), lift(book)
    spend = {"today": book.ledger.today(), "total": book.ledger.total()}
    if as_json:
        emit_json(
            {
                "store": book.database.location,
                "book": book.name,
                "version": book.version,
                "skills": stats,
                "traces": counts,
                "paused": paused,
                "lift": measured and asdict(measured),
                "review": None if approved is None else {"approved": approved, "pending": held},
                "consolidation_error": unconsolidated,
                "failures": [{"id": each.uid, "task": each.task, "error": each.error} for each in failures],
                "spend": {period: asdict(amount) for period, amount in spend.items()},
            }
        )
        return
    where = "There is no store here yet" if book.database.location == "memory" else book.database.location
    say(f"{where}; book {book.name}, version {book.version}", "bold")
    say("Skills: " + ", ".join(f"{count:,} {section}" for section, count in stats["by_section"].items()))
    say("Traces: " + ", ".join(f"{count:,} {state}" for state, count in counts.items() if count or state != "kept"))
    say(f"Spend:  today {spend['today']}; in all {spend['total']}, in {plural(spend['total'].requests, 'request')}")
    if measured:
        say(f"Lift:   {measured}")
        say(f"        with skills: {measured.with_skills}")
        say(f"        held out ({measured.holdout * 100:g}%): {measured.held_out}")
    if approved is not None:
        say(f"Review: agents read version {approved}; `ace review` shows {plural(held, 'change')} since")
    if unconsolidated:
        say(f"\nThe last consolidation failed: {unconsolidated} `ace dedupe` tries again.", "yellow")
    if counts["waiting"]:
        command = "`ace worker` or `ace learn`" if book.database.is_server else "`ace learn`"
        say(f"\n{f'Learning stopped: {paused} ' if paused else ''}{command} learns from what waits.", "yellow")
    if failures:
        say(f"\n{plural(counts['failed'], 'trace')} failed; `ace learn --retry-failed` tries again:", "red")
        for record in failures:
            say(f"  {record.uid}  {record.error}")
