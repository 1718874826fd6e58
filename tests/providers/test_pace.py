import asyncio

import pytest
from pydantic_ai.exceptions import ModelTimeoutError

from ace.providers import retrying
from ace.providers.retrying import FIRST_WINDOW, Pace


@pytest.fixture(autouse=True)
def no_concurrency_named(monkeypatch):
    monkeypatch.setattr(retrying.slots, "asked", 0)


async def most_at_once(pace, requests, error=None, **how):
    now = most = 0

    async def request():
        nonlocal now, most
        async with pace.turn(100, **how):
            now += 1
            most = max(most, now)
            await asyncio.sleep(0.001)
            now -= 1
            if error:
                raise error

    await asyncio.gather(*(request() for _ in range(requests)), return_exceptions=True)
    return most


def test_requests_grow_while_the_provider_keeps_up_and_shrink_when_it_times_out():
    async def scenario():
        pace = Pace()
        assert await most_at_once(pace, 300) > 2 * FIRST_WINDOW
        await most_at_once(pace, 20, ModelTimeoutError("m", "It timed out."))
        assert await most_at_once(pace, 3) < 3
        assert await most_at_once(pace, 300) > FIRST_WINDOW

    asyncio.run(scenario())


def test_slow_answers_add_no_requests_and_an_agents_own_never_wait(monkeypatch):
    monkeypatch.setattr(retrying, "_SLOW_ANSWER", 0)
    assert asyncio.run(most_at_once(Pace(), 100)) == FIRST_WINDOW
    assert asyncio.run(most_at_once(Pace(), 100, urgent=True)) == 100
