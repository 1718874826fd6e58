"""What ACE adds to one run of a LangChain agent, beside the bare agent and ace-framework's runner.

    python benchmarks/langchain_overhead.py [PEER_PYTHON]

The agent's model answers at once. The learning model, on loopback, takes five minutes, so learning is always
under way. Bare and wrapped runs alternate, a little apart as in a service, and each figure is a median of whole runs.
ACE's book is on disk and is searched by words, as in an install without the `embeddings` extra. The peer has only a
batch runner, with its book in memory; it is used as a black box, and its environment needs langchain-core.
"""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # last, as the peer has a module with the name of pipeline.py

from domain import make_rules

RUNS = 100
WARM_UP = 10
GAP_SECONDS = 0.03
SIZES = (100, 10_000)
MODEL = "openai:gpt-4o-mini"
TASK = "Order 17 is partly paid, and the customer wants a refund. What should I do?"
INPUT = {"messages": [{"role": "user", "content": TASK}]}
SETTINGS = {
    "ACE_EMBEDDINGS": "off",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DO_NOT_TRACK": "1",
}


def skills(count: int) -> list[dict]:
    return [
        {"section": "context", "issue": when, "insight": do, "keywords": when.split()[-2:]}
        for when, do in make_rules(count, random.Random(0))
    ]


def chat_model():
    from langchain_core.language_models import FakeListChatModel

    return FakeListChatModel(responses=["Scan it again."])


async def medians(calls: dict) -> dict[str, float]:
    """Milliseconds for each call, and under "NAME stall" for the longest time that it held up the event loop."""
    samples: dict[str, list[float]] = {}
    for _ in range(WARM_UP + RUNS):
        for name, call in calls.items():
            start = time.perf_counter()
            if asyncio.iscoroutine(pending := call()):
                task, stall = asyncio.ensure_future(pending), 0.0
                task.add_done_callback(lambda _, name=name, start=start: note(samples, name, start))
                while not task.done():
                    tick = time.perf_counter()
                    await asyncio.sleep(0.001)
                    stall = max(stall, time.perf_counter() - tick - 0.001)
                task.result()
                samples.setdefault(f"{name} stall", []).append(stall * 1000)
            else:
                note(samples, name, start)
            await asyncio.sleep(GAP_SECONDS)
    return summary(samples)


def summary(samples: dict[str, list[float]]) -> dict[str, float]:
    return {name: round(statistics.median(values[WARM_UP:]), 2) for name, values in samples.items()}


def note(samples: dict[str, list[float]], name: str, start: float) -> None:
    samples.setdefault(name, []).append((time.perf_counter() - start) * 1000)


def ours(size: int) -> dict[str, float]:
    from langchain.agents import create_agent

    from ace import Learner, Skillbook, UpdateBatch, UpdateOperation
    from ace_langchain import ACEMiddleware, wrap

    book = Skillbook.open("skillbook.db")
    book.apply_update(UpdateBatch("", [UpdateOperation.from_json({"type": "ADD", **each}) for each in skills(size)]))
    learner, llm = Learner(MODEL, skillbook=book), chat_model()
    bare, agent = create_agent(llm), create_agent(llm, middleware=[ACEMiddleware(learner=learner)])
    graph, model = wrap(bare, learner=learner), wrap(llm, learner=learner)
    model.invoke(TASK)
    while not Path("learning").exists():  # the model libraries load once, in the background
        time.sleep(0.1)
    calls = {
        "agent bare": lambda: bare.invoke(INPUT),
        "agent middleware": lambda: agent.invoke(INPUT),
        "agent wrap": lambda: graph.invoke(INPUT),
        "async bare": lambda: bare.ainvoke(INPUT),
        "async middleware": lambda: agent.ainvoke(INPUT),
        "model bare": lambda: llm.invoke(TASK),
        "model wrap": lambda: model.invoke(TASK),
    }
    figures = asyncio.run(medians(calls))
    records = list(book.inbox.records("waiting"))
    assert len(records) == 1 + 4 * (WARM_UP + RUNS) and all(record.skill_ids for record in records)
    return figures


def theirs(size: int) -> dict[str, float]:
    from ace import Skillbook
    from ace.runners import LangChain

    book = Skillbook()
    for skill in skills(size):
        book.add_skill(**skill)
    runner = LangChain.from_model(chat_model(), ace_model=MODEL, skillbook=book)

    samples: dict[str, list[float]] = {}
    for _ in range(WARM_UP + RUNS):  # its `run` cannot be called under an event loop
        start = time.perf_counter()
        (result,) = runner.run([TASK], wait=False)
        note(samples, "model wrap", start)
        assert result.error is None, result.error
        time.sleep(GAP_SECONDS)
    return summary(samples)


def in_process(python: str, side: str, size: int, script: str = __file__) -> dict[str, float]:
    from ace.testing import ModelServer, Reply

    with tempfile.TemporaryDirectory() as folder:

        def slowly(request) -> Reply:
            Path(folder, "learning").touch()
            return Reply("{}", delay=300)

        with ModelServer(slowly, keep_requests=False) as server:
            env = {name: value for name, value in os.environ.items() if not name.startswith("ACE_")}
            command = [python, "-P", str(Path(script).resolve()), "--side", side, str(size)]
            done = subprocess.run(
                command, cwd=folder, env=env | SETTINGS | server.env, capture_output=True, text=True, timeout=300
            )
    if done.returncode:
        raise RuntimeError(f"Measuring {side} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def measure(peer_python: str) -> list[dict]:
    """`peer` is None where it has nothing to compare, or if `peer_python` is empty."""
    cases = {
        "create_agent with the middleware": ("agent middleware", "agent bare"),
        "create_agent with the middleware, async": ("async middleware", "async bare"),
        "longest hold on the event loop in that run": ("async middleware stall", "async bare stall"),
        "wrapped graph": ("agent wrap", "agent bare"),
        "wrapped chat model": ("model wrap", "model bare"),
    }
    rows = []
    for size in SIZES:
        ace = in_process(sys.executable, "ours", size)
        peer = in_process(peer_python, "theirs", size) if peer_python else {}
        rows += [
            {
                "case": f"{case}, {size:,} skills",
                "unit": "ms",
                "ace": ace[key],
                "peer": peer.get(key),
                "bare": ace[bare],
            }
            for case, (key, bare) in cases.items()
        ]
    return rows


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        print(json.dumps({"ours": ours, "theirs": theirs}[sys.argv[2]](int(sys.argv[3]))), flush=True)
        os._exit(0)  # without waiting for the slow model
    for row in measure(sys.argv[1] if sys.argv[1:] else ""):
        print(json.dumps(row))
