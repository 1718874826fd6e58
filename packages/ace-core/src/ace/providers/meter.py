"""One run's spend: counted in the ledger, and checked against its limit before each request."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ace.errors import LearningPausedError, SpendLimitError, StoreError
from ace.store import Ledger, Spend

DAILY_LIMIT = 2.0
_HALT_SECONDS = 30.0

logger = logging.getLogger("ace")


def room_needed(role: str, cost: float, limit: float) -> float:
    """A reflection is wasted unless its curation is affordable too."""
    return cost + (min(limit / 3, 16 * cost) if role == "reflector" else 0)


class Meter:
    """`max_cost` limits this run. `daily_limit` limits all unattended learning in the store, and marks this as such."""

    def __init__(self, ledger: Ledger, *, max_cost: float | None = None, daily_limit: float | None = None) -> None:
        self.spent = Spend()
        self._ledger = ledger
        self._max_cost = max_cost
        self._daily_limit = daily_limit
        self._in_flight = [] if daily_limit is None else ledger.in_flight
        self._halts: dict[str, tuple[float, LearningPausedError]] = {}

    async def admit(self, model: str, role: str, estimate: Spend) -> None:
        """Wait until the request fits the limit beside those in flight. `settle` must follow."""
        until, error = self._halts.get(model, (0.0, None))
        if error and time.monotonic() < until:
            raise type(error)(*error.args)
        if cost := estimate.dollars:
            await self._wait_for_room(role, cost)
        self._in_flight.append(cost)

    async def settle(self, model: str, role: str, estimate: Spend, actual: Spend | None) -> None:
        try:
            if actual:
                self.spent += actual
                unattended = self._daily_limit is not None
                await asyncio.to_thread(self._ledger.add, actual, model=model, role=role, unattended=unattended)
        except StoreError as error:  # the answer is paid for, so it is still used
            logger.warning("A request is missing from the ledger. %s", error)
        finally:
            self._in_flight.remove(estimate.dollars)

    def halt(self, model: str, error: LearningPausedError) -> None:
        """After a wrong key or an outage, the run's other requests to that model fail at once for a while."""
        self._halts[model] = (time.monotonic() + _HALT_SECONDS, error)

    async def _wait_for_room(self, role: str, cost: float) -> None:
        while True:
            limit, spent = await self._tightest_limit()
            if spent + sum(self._in_flight) + room_needed(role, cost, limit) <= limit:
                return
            if not self._in_flight:
                raise SpendLimitError(self._refusal(limit, spent))
            await asyncio.sleep(0.05)

    async def _tightest_limit(self) -> tuple[float, float]:
        limits = [(float("inf"), 0.0)]
        if self._daily_limit is not None:
            before = self.spent
            today = (await asyncio.to_thread(self._ledger.unattended_today)).dollars
            limits.append((self._daily_limit, today + self.spent.dollars - before.dollars))
        if self._max_cost is not None:
            limits.append((self._max_cost, self.spent.dollars))
        return min(limits, key=lambda pair: pair[0] - pair[1])

    def _refusal(self, limit: float, spent: float) -> str:
        if limit == self._max_cost:
            advice = "Run again to go on, with a higher --max-cost if nothing fitted."
            return f"Stopped at the limit of ${limit:g} for this run (${spent:.4f} spent). {advice}"
        advice = "It goes on tomorrow (UTC); `ace learn` does it now, and `daily_limit` raises the limit."
        return f"Unattended learning has reached its limit of ${limit:g} a day (${spent:.4f} spent). {advice}"


current_meter: ContextVar[Meter | None] = ContextVar("ace_meter", default=None)


@contextmanager
def metering(ledger: Ledger, max_cost: float | None = None, daily_limit: float | None = None) -> Iterator[Meter]:
    """Count the requests that are made within. Without a limit of its own, this joins the caller's meter."""
    outer = current_meter.get() if max_cost is None and daily_limit is None else None
    meter = outer or Meter(ledger, max_cost=max_cost, daily_limit=daily_limit)
    token = current_meter.set(meter)
    try:
        yield meter
    finally:
        current_meter.reset(token)
