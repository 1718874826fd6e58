"""`ace learn`."""

from typing import Annotated

import typer

from ace.cli.common import (
    BaseUrlOption,
    BookOption,
    CasesFlag,
    ConcurrencyOption,
    JsonFlag,
    MaxCostOption,
    ModelOption,
    StoreOption,
    TrustUsersFlag,
    note,
)


def learn(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Logs or telemetry as JSON, JSON Lines, CSV or Parquet; a folder; - for standard input.",
        ),
    ] = None,
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="Look in subfolders too.")] = False,
    outcome: Annotated[
        str | None, typer.Option(help='What holds of a run that succeeded, such as "stars>=4" or status=resolved.')
    ] = None,
    ignored: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore-field", help="A field to keep from the model and the store, as a dotted path. Repeatable."
        ),
    ] = None,
    trust_users: TrustUsersFlag = False,
    cases: CasesFlag = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how the first runs are read, count, and estimate the cost.")
    ] = False,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the traces.")] = 1,
    again: Annotated[bool, typer.Option("--again", help="Also learn those that were learned before.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Also try those that failed.")] = False,
    concurrency: ConcurrencyOption = None,
    max_cost: MaxCostOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn from files of traces, and from whatever waits in the inbox.

    With no path, it takes up what waits in every book of the store, unless --book names one.
    A trace is learned once: running this again, or after an interruption, costs only what is new.
    """
    from ace.traces import FieldRules, warm_up_later
    from ace.traces.files.reading import read_with_places

    if paths:
        warm_up_later()
    from ace.cli.learn_job import LearnJob

    job = LearnJob(store, name, model, base_url, concurrency, max_cost, dry_run, epochs, again, retry_failed)
    job.users, job.cases = "trusted" if trust_users else None, cases
    if outcome is not None or ignored:
        job.rules = FieldRules(outcome, ignored or ())
    traces = read_with_places(paths or [], recursive, lambda folder: note(str(folder)))
    result = job.run(traces) if paths else job.run_waiting()
    result.report(as_json)
