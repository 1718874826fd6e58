"""A meter for processes that spend from one daily limit at the same time."""

import asyncio
from contextlib import suppress

from ace.errors import SpendLimitError, StoreError
from ace.providers.meter import Meter, room_needed
from ace.store import Ledger, Spend


class FleetMeter(Meter):
    """Reserves each request's estimate in the ledger, so that the requests in flight on other machines count too."""

    def __init__(self, ledger: Ledger, daily_limit: float) -> None:
        super().__init__(ledger, daily_limit=daily_limit)
        self._limit = daily_limit
        self._reserved: list[tuple[float, str]] = []

    async def settle(self, model: str, role: str, estimate: Spend, actual: Spend | None) -> None:
        await super().settle(model, role, estimate, actual)
        if cost := estimate.dollars:
            reservation = next(each for each in self._reserved if each[0] == cost)
            self._reserved.remove(reservation)
            with suppress(StoreError):  # it then stands in for the entry that the ledger missed
                await asyncio.to_thread(self._ledger.release, *reservation)

    async def _wait_for_room(self, role: str, cost: float) -> None:
        most = self._limit - room_needed(role, cost, self._limit)
        while not (day := await asyncio.to_thread(self._ledger.reserve, cost, lambda spend: spend.dollars <= most)):
            if not self._in_flight:
                raise SpendLimitError(self._refusal(*await self._tightest_limit()))
            await asyncio.sleep(0.25)
        self._reserved.append((cost, day))
