import asyncio
import threading
from contextvars import ContextVar

import pytest

from ace_pipeline import CancellationToken, Pipeline, PipelineCancelled, SkipSample
from tests.pipeline.kit import PATIENCE, Gate, background, contexts, fail, finish, step, until, write


def test_run_returns_before_the_background_and_results_fill_in():
    gate, done = Gate(), []
    pipeline = Pipeline([step(), background(action=gate), step(action=write(done=True))])
    results = pipeline.run(contexts(3), on_sample_done=done.append)
    assert done == results and [result.output for result in results] == [None] * 3
    assert pipeline.background_stats() == {"active": 3, "completed": 0}
    with pytest.raises(TimeoutError, match="3 samples"):
        pipeline.wait_for_background(0.01)
    gate.open()
    pipeline.wait_for_background()
    assert all(result.output.metadata["done"] for result in results)
    assert pipeline.background_stats() == {"active": 0, "completed": 3}


def test_max_workers_is_reached_not_passed_and_read_from_the_instance():
    barrier, inside, peaks = threading.Barrier(3, timeout=PATIENCE), set(), []

    def meet(ctx):
        inside.add(ctx.sample)
        barrier.wait()
        peaks.append(len(inside))
        inside.remove(ctx.sample)

    wide = background(action=meet, max_workers=3)
    type(wide).max_workers = 1
    assert all(result.output for result in finish("run", Pipeline([wide]), contexts(30))) and max(peaks) == 3


def test_workers_are_private_to_a_pipeline():
    barrier = threading.Barrier(2, timeout=PATIENCE)
    shared = background(action=lambda _: barrier.wait())
    first = Pipeline([shared])
    [result] = first.run(contexts(1))
    assert finish("run", Pipeline([shared]), contexts(1))[0].output
    first.wait_for_background(PATIENCE)
    assert result.output


def test_serial_steps_keep_the_order():
    seen = []
    finish("run", Pipeline([background(), step(action=lambda ctx: seen.append(ctx.sample))]), contexts(500))
    assert seen == list(range(500))


@pytest.mark.parametrize(("limits", "capacity"), [({}, 16), ({"max_workers": 10}, 20)])
def test_a_fast_producer_waits(mode, limits, capacity):
    gate, read = Gate(), []
    pipeline = Pipeline([background(action=gate, **limits)])
    inputs = (read.append(ctx) or ctx for ctx in contexts(100))
    producer = threading.Thread(target=finish, args=(mode, pipeline, inputs))
    producer.start()
    full = limits.get("max_workers", 1) + capacity + 1
    until(lambda: len(read) >= full)
    producer.join(0.05)
    assert len(read) == full
    gate.open()
    producer.join(PATIENCE)
    assert pipeline.background_stats() == {"active": 0, "completed": 100}


def test_back_pressure_reaches_through_the_stages_and_leaves_the_loop_free():
    gate = Gate()
    pipeline = Pipeline([background(), step(action=gate)])

    async def main():
        task = asyncio.create_task(pipeline.run_async(contexts(100)))
        await asyncio.to_thread(until, lambda: pipeline.background_stats()["active"] >= 35)
        await asyncio.sleep(0.05)
        assert pipeline.background_stats()["active"] == 35  # Two queues, two workers and the producer.
        gate.open()
        assert len(await task) == 100

    asyncio.run(main())
    pipeline.wait_for_background(PATIENCE)


def test_a_step_that_exits_takes_no_worker_along():
    exiting = step(on_failure=lambda *_: fail(SystemExit())(None))
    exited, other = finish("run", Pipeline([exiting, background(action=fail(SystemExit(), only=0))]), contexts(2))
    assert isinstance(exited.error, PipelineCancelled) and isinstance(exited.cause, SystemExit) and other.output


class Batches:
    """A pipeline whose batch step is held up by a first sample, so that what follows is waiting together."""

    def __init__(self, answer=list, then=()):
        self.gate, self.seen, self._answer = Gate(), [], answer
        self.pipeline = Pipeline([background("Grouped", max_batch=4, call_batch=self._call), *then])
        self.pipeline.run(contexts(1, start=-1))
        self.gate.await_arrival()  # A lone sample did not wait for company.

    def _call(self, batch):
        if batch[0].sample == -1:
            self.gate()
            return [SkipSample()]
        self.seen.append([ctx.sample for ctx in batch])
        return self._answer(batch)

    def drain(self):
        self.gate.open()
        self.pipeline.wait_for_background(PATIENCE)


def test_a_batch_is_what_waits_up_to_the_limit():
    batches = Batches()
    batches.pipeline.run(contexts(10))
    batches.drain()
    assert batches.seen == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_one_of_several_idle_workers_takes_a_group_whole():
    seen = []
    batches = Batches(then=[step(max_workers=4, max_batch=4, call_batch=lambda batch: seen.append(batch) or batch)])
    batches.pipeline.run(contexts(4))
    batches.drain()
    assert seen == [contexts(4)]


def test_a_batch_shares_a_token_and_has_its_first_samples_variables():
    origin, origins, shared = ContextVar("origin"), [], CancellationToken()
    batches = Batches(lambda batch: origins.append(origin.get()) or batch)
    for start, token in ((0, shared), (2, None), (4, shared)):
        origin.set(start)
        batches.pipeline.run(contexts(2, start), cancel_token=token)
    batches.drain()
    assert batches.seen == [[0, 1, 4, 5], [2, 3]] and origins == [0, 2]


def test_each_entry_decides_its_own_sample():
    error = ValueError()

    async def answer(batch):
        return [write(a=1)(batch[0]), error, SkipSample(), None]

    batches = Batches(answer, then=[step(action=write(b=2))])
    good, bad, skipped, empty = batches.pipeline.run(contexts(4))
    batches.drain()
    assert good.output.metadata == {"a": 1, "b": 2}
    assert (bad.error, bad.failed_at) == (error, "Grouped")
    assert skipped.skipped and skipped.output == contexts(4)[2]
    assert isinstance(empty.error, TypeError)


@pytest.mark.parametrize(
    ("answer", "message"),
    [(fail(OSError("down")), "down"), (lambda batch: batch[1:], "2 entries for 3"), (lambda _: None, "NoneType")],
)
def test_a_broken_batch_fails_all_of_it(answer, message):
    batches = Batches(answer)
    results = batches.pipeline.run(contexts(3))
    batches.drain()
    assert [(result.failed_at, message in str(result.error)) for result in results] == [("Grouped", True)] * 3
