"""`ace status`."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING

from ace.cli.common import BookOption, JsonFlag, StoreOption, emit_json, open_book, plural, print_table, say

if TYPE_CHECKING:
    from ace.store.overview import BookSummary

_SHOWN = 20


def status(store: StoreOption = None, name: BookOption = None, as_json: JsonFlag = False) -> None:
    """Show the book's size and its lift over held-out runs, what waits, what failed, and what was spent.

    Traces and spend cover every book of the store, unless --book names one.
    """
    from ace.evaluation import lift
    from ace.store import overview
    from ace.store.ledger import spent
    from ace.store.notes import LAST_CONSOLIDATION

    book = open_book(store, name)
    database, stats, measured = book.database, book.stats(), lift(book)
    approved, pending, held = book.review.approved, len(book.review.pending()), book.review.count_held()
    cases, inherited = book.snapshot().case_count, len(book.for_agents().snapshot().inherited)
    unconsolidated = (book.notes.get(LAST_CONSOLIDATION) or {}).get("error")
    books = {key: each for key, each in overview.summaries(database).items() if name in (None, key)}
    counts = Counter(overview.BookSummary().traces)
    for each in books.values():
        counts.update(each.traces)
    failures = overview.failed_traces(database, name, None if as_json else _SHOWN)
    paused = overview.pause_cause(database, name)
    spend = {"today": spent(database, name, today=True), "total": spent(database, name)}
    if as_json:
        emit_json(
            {
                "store": database.location,
                "book": book.name,
                "version": book.version,
                "skills": stats,
                "inherited": inherited,
                "held": held,
                "cases": cases,
                "traces": counts,
                "books": {key: asdict(each) for key, each in books.items()},
                "paused": paused,
                "lift": measured and asdict(measured),
                "review": None if approved is None else {"approved": approved, "pending": pending},
                "consolidation_error": unconsolidated,
                "failures": failures,
                "spend": {period: asdict(amount) for period, amount in spend.items()},
            }
        )
        return
    has_others = bool(books.keys() - {book.name})
    where = "There is no store here yet" if database.location == "memory" else database.location
    traces = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count or state != "kept")
    say(f"{where}; book {book.name}, version {book.version}", "bold")
    say("Skills: " + ", ".join(f"{count:,} {section}" for section, count in stats["by_section"].items()))
    if layers := book.layers():
        say(f"Layers: {plural(inherited, 'skill')} inherited from {', '.join(each.book.name for each in layers)}")
    if held:
        say(f"Held:   {plural(held, 'skill')}, which `ace review` shows")
    if cases:
        say(f"Cases:  {cases:,}")
    say(f"Traces: {traces}" + (f", over {plural(len(books), 'book')}" if has_others else ""))
    say(f"Spend:  today {spend['today']}; in all {spend['total']}, in {plural(spend['total'].requests, 'request')}")
    if measured:
        say(f"Lift:   {measured}")
        say(f"        with skills: {measured.with_skills}")
        say(f"        held out ({measured.holdout * 100:g}%): {measured.held_out}")
    if approved is not None:
        say(f"Review: agents read version {approved}; `ace review` shows {plural(pending, 'change')} since")
    if has_others:
        _print_books(books)
    if unconsolidated:
        say(f"\nThe last consolidation failed: {unconsolidated} `ace dedupe` tries again.", "yellow")
    if counts["waiting"]:
        command = "`ace worker` or `ace learn`" if database.is_server else "`ace learn`"
        say(f"\n{f'Learning stopped: {paused} ' if paused else ''}{command} learns from what waits.", "yellow")
    if failures:
        say(f"\n{plural(counts['failed'], 'trace')} failed; `ace learn --retry-failed` tries again:", "red")
        for failure in failures:
            say(f"  {failure['book'] + '  ' if has_others else ''}{failure['id']}  {failure['error']}")


def _print_books(books: "dict[str, BookSummary]") -> None:
    """Those that need attention first."""
    ranked = sorted(books.items(), key=lambda pair: -pair[1].traces["waiting"] - pair[1].traces["failed"])
    states = ("waiting", "failed", "learned")
    say()
    print_table(
        ["Book", "Skills", *(state.capitalize() for state in states)],
        [[name, each.skills, *(each.traces[state] for state in states)] for name, each in ranked[:_SHOWN]],
    )
    if len(books) > _SHOWN:
        say(f"And {len(books) - _SHOWN:,} more, which --json lists.")
