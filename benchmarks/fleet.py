"""A fleet on PostgreSQL: python benchmarks/fleet.py

It starts a server of its own on loopback, with fsync on. Workers are real `ace worker` processes with default
settings, and the model is a stand-in that takes MODEL_SECONDS for each answer. A run is timed from recording its
traces, once the workers are up and have each had work, to the last commit. `ace-framework` has no shared store and no
workers, so `peer` is None.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from ace import Skillbook, UpdateBatch, UpdateOperation
from ace.testing import ModelServer, learning_responder
from ace.traces import prepare
from tests.postgres import Postgres, sql
from tests.support import assert_learned_once, trace

MODEL_SECONDS = 2.0
TRACES = 640
LESSONS = 160
WRITE_SECONDS = 5.0
QUIET = {"ACE_EMBEDDINGS": "off", "PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


def row(case, unit, value):
    return {"case": case, "unit": unit, "ace": value, "peer": None}


def wait_for(condition, workers):
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline or any(worker.poll() is not None for worker in workers):
            raise RuntimeError("The workers stopped, or made no progress.")
        time.sleep(0.1)


def learn(url, name, traces, workers):
    """Traces a second."""
    with Skillbook.open(url, name) as book:
        prepared = [prepare(each) for each in traces]
        start = time.perf_counter()
        for first in range(0, len(prepared), 16):
            book.inbox.record_all(prepared[first : first + 16])
        wait_for(lambda: not book.inbox.has_waiting(), workers)
        seconds = time.perf_counter() - start
        assert_learned_once(book, traces)
    return len(traces) / seconds


def fleet_rate(url, count):
    Skillbook.open(url).close()
    with (
        ModelServer(learning_responder, latency=MODEL_SECONDS, keep_requests=False) as model,
        tempfile.TemporaryDirectory() as folder,
    ):
        env = {name: value for name, value in os.environ.items() if not name.startswith("ACE_")}
        env |= {**QUIET, **model.env, "ACE_SKILLBOOK": url, "ACE_MODEL": "openai:gpt-4o-mini"}
        command = [sys.executable, "-m", "ace", "worker"]
        workers = [subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) for _ in range(count)]
        try:
            wait_for(lambda: sql(url, "SELECT count(*) FROM procrastinate_workers") == [(count,)], workers)
            learn(url, "warm-up", [trace(number) for number in range(16 * count)], workers)
            return learn(url, "default", [trace(number % LESSONS, number) for number in range(TRACES)], workers)
        finally:
            for worker in workers:
                worker.terminate()
            for worker in workers:
                worker.wait()


def write(url, kind, number, gate, done):
    with Skillbook.open(url) as book:
        skill_id, count = book.skills(occurrences=False)[number].id, 0
        prepare(trace(0))
        gate.wait()
        end = time.perf_counter() + WRITE_SECONDS
        while time.perf_counter() < end:
            if kind == "commits":
                book.apply_update(UpdateBatch("", [UpdateOperation("TAG", skill_id=skill_id, metadata={"delta": 1})]))
            else:
                book.inbox.record(prepare(trace(number, count), live=True))
            count += 1
    done.put(count)


def write_rate(url, kind, count):
    spawn = multiprocessing.get_context("spawn")
    gate, done = spawn.Barrier(count), spawn.Queue()
    writers = [spawn.Process(target=write, args=(url, kind, number, gate, done)) for number in range(count)]
    for writer in writers:
        writer.start()
    total = sum(done.get(timeout=300) for _ in writers)
    for writer in writers:
        writer.join()
    return total / WRITE_SECONDS


def prompt_milliseconds(book):
    times = []
    for number in range(200):
        start = time.perf_counter()
        book.as_prompt(f"topic{number} area{number}")
        times.append((time.perf_counter() - start) * 1_000)
    return statistics.median(times)


def measure(peer_python: str) -> list[dict]:
    with Postgres(durable=True) as server:
        one, four = (fleet_rate(server.new_database(), count) for count in (1, 4))
        rows = [
            row(f"Learning with a {MODEL_SECONDS:g} s model, 1 worker", "traces/s", one),
            row(f"Learning with a {MODEL_SECONDS:g} s model, 4 workers", "traces/s", four),
            row("4 workers against 1", "times", four / one),
        ]
        url = server.new_database()
        with Skillbook.open(url) as book:
            added = [UpdateOperation("ADD", "context", f"topic{n} area{n}", [], f"use tool{n}") for n in range(1_000)]
            book.apply_update(UpdateBatch("", added))
            rows.append(row("A prompt from 1,000 skills in PostgreSQL", "ms", prompt_milliseconds(book)))
        for kind in ("commits", "records"):
            for count, who in ((1, "1 process"), (4, "4 processes")):
                rows.append(row(f"{kind.capitalize()} on one book, {who}", f"{kind}/s", write_rate(url, kind, count)))
    return rows


if __name__ == "__main__":
    os.environ.update(QUIET)
    for each in measure(sys.executable):
        print(f"{each['case']:<50}{each['ace']:>10.2f} {each['unit']}")
