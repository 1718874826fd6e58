import asyncio
import itertools
import weakref
from contextlib import aclosing

import pytest

from ace_pipeline import CancellationToken, Pipeline, StepContext
from tests.pipeline.kit import PATIENCE, Gate, background, contexts, finish, step


def first_of(mode, pipeline, inputs, **options):
    """Take one result, and close the stream."""

    async def take():
        async with aclosing(pipeline.astream(inputs, **options)) as results:
            return await anext(results)

    if mode == "astream":
        return asyncio.run(take())
    results = pipeline.stream(inputs, **options)
    first = next(results)
    results.close()
    return first


streams = pytest.mark.parametrize("mode", ["stream", "astream"])


@streams
def test_input_is_read_as_needed_and_closing_cancels_nothing(mode):
    numbers, token = itertools.count(), CancellationToken()
    assert first_of(mode, Pipeline([step()]), map(StepContext, numbers), cancel_token=token).sample == 0
    assert next(numbers) == 1 and not token.is_cancelled


@streams
def test_results_come_in_order_of_completion(mode):
    gate = Gate()
    pipeline = Pipeline([background(action=lambda ctx: ctx.sample or gate(), max_workers=2)])
    assert first_of(mode, pipeline, contexts(2)).output.sample == 1
    gate.open()
    pipeline.wait_for_background(PATIENCE)
    assert pipeline.background_stats()["completed"] == 2


@streams
def test_a_result_is_yielded_while_the_producer_waits(mode):
    early, stuck = Gate(), Gate()
    first = background(action=lambda ctx: stuck() if ctx.sample else None)
    pipeline = Pipeline([first, step(action=early)])

    def inputs():
        for ctx in contexts(100):
            if ctx.sample == 18:  # This one finds the queue full.
                early.open()
            yield ctx

    assert first_of(mode, pipeline, inputs()).sample == 0
    stuck.open()
    pipeline.wait_for_background(PATIENCE)


def test_a_waiting_async_source_holds_back_no_result_and_no_cancellation():
    async def main():
        token = CancellationToken()

        async def source():
            yield StepContext(0)
            await asyncio.Event().wait()

        seen = []
        async for result in Pipeline([background()]).astream(source(), cancel_token=token):
            seen.append(result.sample)
            asyncio.get_running_loop().call_later(0.01, token.cancel)
        return seen

    assert asyncio.run(asyncio.wait_for(main(), PATIENCE)) == [0]


@pytest.mark.parametrize("workers", [1, 3])
def test_an_input_error_is_raised_and_the_samples_before_it_finish(mode, workers):
    seen = []

    def inputs():
        yield from contexts(5)
        raise OSError("unreadable")

    pipeline = Pipeline([step(), background(action=seen.append)])
    with pytest.raises(OSError, match="unreadable"):
        finish(mode, pipeline, inputs(), workers=workers)
    pipeline.wait_for_background(PATIENCE)
    assert len(seen) == 5


def test_a_stream_yields_what_it_has_before_an_input_error():
    seen = []
    with pytest.raises(ZeroDivisionError):
        for result in Pipeline([background()]).stream(StepContext(6 // n) for n in (3, 2, 0)):
            seen.append(result.sample)
    assert seen == [2, 3]


@streams
def test_a_stream_keeps_no_samples(mode):
    alive, peaks = weakref.WeakValueDictionary(), []

    def inputs():
        for number in range(2000):
            ctx = alive[number] = StepContext(number)
            peaks.append(len(alive))
            yield ctx

    pipeline = Pipeline([step(), background(), step()])

    async def count():
        return sum([1 async for _ in pipeline.astream(inputs(), workers=2)])

    assert (asyncio.run(count()) if mode == "astream" else sum(1 for _ in pipeline.stream(inputs(), workers=2))) == 2000
    assert max(peaks) < 100
