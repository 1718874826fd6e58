"""The bound on learning's requests in flight, for all clients and books of the process together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ace import process

MOST_IN_FLIGHT = 64


class Slots:
    """First come, first served. Only the model loop takes them."""

    def __init__(self) -> None:
        self.asked = 0  # the most reflections at once that a user has named
        process.reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._free = asyncio.Semaphore(0)
        self._made = 0

    def allow(self, reflections: int) -> None:
        """Raise the bound, from any thread, for a user who asks for more at once."""
        self.asked = max(self.asked, reflections)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        while self._made < max(MOST_IN_FLIGHT, 2 * self.asked):  # with room for the curations
            self._made += 1
            self._free.release()
        async with self._free:
            yield


slots = Slots()
