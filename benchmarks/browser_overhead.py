"""An attached browser-use agent beside the bare one: python benchmarks/browser_overhead.py

Both run the same scripted task in headless Chromium, in turns, while the learning model takes a second a request. A
browser's time varies by far more than ACE adds, so the time outside browser-use's own `run` is given too, and how much
of that the event loop's thread was busy. Figures are medians. `ace-framework` is not run, so `peer` is None.
"""

import asyncio
import dataclasses
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 11
STEPS = 5
WORDS = [f"word{number}" for number in range(3_000)]
FIGURES = ("whole run", "outside browser-use's run", "event loop busy outside browser-use's run")


def book_of(size, folder):
    from ace import Skillbook, UpdateBatch, UpdateOperation

    chance = random.Random(size)
    issues = [f"On site{number % 200}.com {' '.join(chance.sample(WORDS, 6))}" for number in range(size)]
    added = [UpdateOperation("ADD", "context", issue, [], " ".join(chance.sample(WORDS, 11))) for issue in issues]
    book = Skillbook.open(Path(folder, f"{size}.db"))
    book.apply_update(UpdateBatch("", added))
    return book


async def clocked(run):
    wall, busy = time.perf_counter(), time.thread_time()
    await run()
    return (time.perf_counter() - wall) * 1_000, (time.thread_time() - busy) * 1_000


async def one_run(address, learner):
    from browser_use import Agent

    from ace.testing import Reply
    from ace.text import BLOCK_OPEN
    from ace_browser_use import attach
    from tests.browser.kit import Model, act, options

    llm = Model(lambda request: act("wait", seconds=0) if len(llm.requests) < STEPS else Reply("Done."))
    agent = Agent(f"On site7.com {' '.join(WORDS[:12])}", llm, **options(address, directly_open_url=False))
    own_run, inside = agent.run, []

    async def timed_run():
        inside.extend(await clocked(own_run))

    agent.run = timed_run
    wall, busy = await clocked((attach(agent, learner=learner) if learner else agent).run)
    if not agent.history.is_done() or (BLOCK_OPEN in llm.requests[0].system) != bool(learner):
        raise RuntimeError(f"The run did not go as scripted: {agent.history.errors()}")
    return wall, wall - inside[0], busy - inside[1]


async def rows_for(size, address, folder):
    from ace import Learner
    from ace.testing import ScriptedModel, learning_responder

    slow = ScriptedModel(lambda request: dataclasses.replace(learning_responder(request), delay=1.0))
    learner = Learner(slow, skillbook=book_of(size, folder))
    await one_run(address, learner)
    await learner.wait_async()  # the first run loads the libraries and builds the index
    pairs = [(await one_run(address, None), await one_run(address, learner)) for _ in range(ROUNDS)]
    await learner.wait_async()
    bare, ours = ([statistics.median(each) for each in zip(*runs, strict=True)] for runs in zip(*pairs, strict=True))
    return [
        {"case": f"browser-use, {size:,} skills: {name}", "unit": "ms", "ace": ace, "peer": None, "bare": plain}
        for name, ace, plain in zip(FIGURES, ours, bare, strict=True)
    ]


def measure(peer_python: str) -> list[dict]:
    sys.path.append(str(Path(__file__).parent.parent))
    from tests.conftest import QUIET

    os.environ.update(QUIET)
    from tests.browser.kit import CHROMIUM, running_chromium

    if not CHROMIUM:
        raise RuntimeError("Chromium is not on PATH. Install it to run this benchmark.")
    with running_chromium() as address, tempfile.TemporaryDirectory() as folder:
        return [row for size in (100, 10_000) for row in asyncio.run(rows_for(size, address, folder))]


if __name__ == "__main__":
    print(f"{'case':72}{'unit':>5}{'ace':>10}{'bare':>10}")
    for row in measure(sys.executable):
        print(f"{row['case']:72}{row['unit']:>5}{row['ace']:10.1f}{row['bare']:10.1f}")
