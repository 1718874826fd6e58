"""Before and while a command spends: its model, the estimate, the limit and the progress bar."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from ace.cli.common import command_settings, confirm, console, note
from ace.errors import InputError, SpendLimitError

if TYPE_CHECKING:
    from ace.providers.meter import Meter
    from ace.providers.settings import ModelChoice
    from ace.roles import Roles
    from ace.roles.role import Role
    from ace.store import Spend

Advance = Callable[[], None]

ASK_ABOVE = 5.0
_MARGIN, _MARGIN_DOLLARS = 1.5, 1.0  # by which spend may pass what was expected


def command_roles(model: "ModelChoice | None", base_url: str | None) -> "Roles":
    """The named model, else the one in `.env` or `ace.toml`, else the local one. Nothing is loaded yet."""
    from ace.runners.options import roles_from

    return roles_from(command_settings(model, base_url))


def make_ready(*roles: "Role") -> None:
    """Meet a missing key, or download the local model, before the progress bar starts."""
    for client in dict.fromkeys(role.client for role in roles):
        client.resolve()
        if client.is_local:
            from ace.providers.local import prepare

            note("Using the local model, which is free but slow and weak. `--model` or `ace setup` picks another.")
            prepare(str(client.spec).partition(":")[2])


def estimate(role: "Role", requests: int, input_tokens: int, output_tokens: int) -> "Spend":
    """The price of so many requests, given their tokens in all. The model's reasoning is added."""
    from pydantic_ai.usage import RequestUsage

    from ace.providers.prices import price_by_name
    from ace.store import Spend

    if not requests:
        return Spend()
    output_tokens += requests * _reasoning_tokens(role)
    # Priced as one typical request, since some providers charge more for a long one.
    typical = RequestUsage(input_tokens=input_tokens // requests, output_tokens=output_tokens // requests)
    one = price_by_name(str(role.client.spec), typical)
    unpriced = input_tokens + output_tokens if one.unpriced_tokens else 0
    return Spend(requests, input_tokens, output_tokens, one.cost * requests, unpriced)


def _reasoning_tokens(role: "Role") -> int:
    from ace.providers import reasoning
    from ace.providers.resolve import profile_of

    spec = role.client.spec
    if reasoning.sets_reasoning(role.model_settings):
        return 0 if role.model_settings.get("thinking") is False else reasoning.USUAL_EFFORT_TOKENS
    if not reasoning.reasons_unasked(profile_of(spec) if isinstance(spec, str) else spec.profile):
        return 0
    return reasoning.LOW_EFFORT_TOKENS if role.job_kind.is_learning else reasoning.USUAL_EFFORT_TOKENS


def estimate_learning(roles: "Roles", trace_tokens: list[int]) -> "Spend":
    """Assumes a lesson in every trace, prompts and answers of the usual length, and exploring to its limit."""
    count, reflector = len(trace_tokens), roles.reflector
    reads = [reflector.most_read(tokens) for tokens in trace_tokens]
    requests = sum(max(1, tokens // reflector.trace_budget) for tokens in reads)
    reflecting = estimate(reflector, requests, sum(reads) + 600 * count, 250 * requests)
    return reflecting + estimate(roles.skill_manager, -(-count // 3), 900 * count, 120 * count)


def approve(expected: "Spend", max_cost: float | None) -> None:
    """Raises `InputError` unless the estimate is small, capped or accepted."""
    if max_cost is None and expected.dollars > ASK_ABOVE and not confirm(f"This may take about {expected}. Go on?"):
        raise InputError(f"Not started, as the estimate is {expected}. Set a limit with --max-cost to go ahead.")


class _Expectation:
    """What the user expects a run with no limit to cost."""

    def __init__(self, meter: "Meter", expected: "Spend | None") -> None:
        self._meter = meter
        self._dollars = expected.dollars if expected and expected.dollars and not meter.is_limited else math.inf

    @property
    def is_outrun(self) -> bool:
        return self._meter.spent.dollars > _MARGIN * self._dollars + _MARGIN_DOLLARS

    def ask_again(self) -> None:
        """Unless the user says to go on, only what is in hand is finished."""
        spent = self._meter.spent
        cause = f"This has taken {spent} so far, well past the ${self._dollars:,.2f} that was expected."
        if confirm(f"{cause} Go on?"):
            self._dollars = spent.dollars
            return
        self._dollars = math.inf
        for role in ("agent", "reflector", "consolidator"):
            self._meter.halts.halt_role(
                role, SpendLimitError(f"{cause} Set a limit with --max-cost to go on."), math.inf
            )


@contextmanager
def progress(label: str, total: int | None, meter: "Meter", expected: "Spend | None" = None) -> Iterator[Advance]:
    """A bar with the spend so far. Call what it yields as each item is done: that asks again if spend outruns."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, TextColumn("{task.fields[spent]}"), console=console(stderr=True), redirect_stdout=False)
    expectation, asking = _Expectation(meter, expected), threading.Lock()

    def advance() -> None:
        bar.update(task, advance=1, spent=meter.spent)
        with asking:
            if expectation.is_outrun:
                bar.stop()
                expectation.ask_again()
                bar.start()

    with bar:
        task = bar.add_task(label, total=total, spent=meter.spent)
        yield advance


def side_by_side(pool: Executor, jobs: Sequence[Callable[[Advance], None]], advance: Advance) -> None:
    """Run `jobs` in `pool`, and advance for them on this thread, where Ctrl-C can end a question about spend."""
    events: SimpleQueue[Future[None] | None] = SimpleQueue()  # a job that has ended, or None for an item
    asking = threading.Lock()

    def report() -> None:
        with asking:  # no job goes on spending while a question is open
            events.put(None)

    for job in jobs:
        pool.submit(copy_context().run, job, report).add_done_callback(events.put)
    running = len(jobs)
    while running:
        try:
            ended = events.get(timeout=0.5)  # on Windows, Ctrl-C does not interrupt an endless wait
        except Empty:
            continue
        if ended:
            ended.result()
            running -= 1
        else:
            with asking:
                advance()
