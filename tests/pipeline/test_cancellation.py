import asyncio
import itertools
import signal
import threading

import pytest

from ace_pipeline import CancellationToken, Pipeline, PipelineCancelled, StepContext, cancel_token_var
from tests.pipeline.kit import PATIENCE, Gate, background, contexts, fail, finish, python, step, until


def test_subscribers_are_called_once_whatever_the_others_do(caplog):
    token, calls = CancellationToken(), []
    token.on_cancel(lambda: 1 / 0)
    token.on_cancel(lambda: calls.append("early"))
    token.on_cancel(lambda: calls.append("gone"))()
    token.cancel()
    token.cancel()
    token.on_cancel(lambda: calls.append("late"))()
    assert token.is_cancelled and calls == ["early", "late"] and "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("given", [None, CancellationToken()])
def test_every_step_sees_the_runs_token(mode, given):
    seen = set()

    def note(_):
        seen.add(cancel_token_var.get())

    finish(mode, Pipeline([step(action=note), background(action=note)]), contexts(3), cancel_token=given)
    [token] = seen
    assert isinstance(token, CancellationToken) and given in (None, token)
    assert cancel_token_var.get() is None and not token._callbacks


@pytest.mark.parametrize("mode", ["run", "run_async"])
def test_a_cancelled_run_has_a_result_for_every_sample(mode):
    pipeline = Pipeline([step("A", lambda ctx: ctx.sample and cancel_token_var.get().cancel()), step("B")])
    done, halted, unstarted = finish(mode, pipeline, contexts(3))
    assert done.output and (halted.failed_at, unstarted.failed_at) == ("B", "A")
    assert isinstance(halted.error, PipelineCancelled) and isinstance(unstarted.error, PipelineCancelled)


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_a_cancelled_stream_stops_reading(mode):
    pipeline = Pipeline([step(action=lambda ctx: ctx.sample == 2 and cancel_token_var.get().cancel()), background()])
    results = finish(mode, pipeline, map(StepContext, itertools.count()))
    assert len(results) == 3 and isinstance(results[2].error, PipelineCancelled)


def test_cancelling_frees_queued_samples_and_their_producer_while_another_run_has_the_worker():
    gate, token, told, results = Gate(), CancellationToken(), [], []
    pipeline = Pipeline([step(on_failure=lambda ctx, _: told.append(ctx.sample)), background("Slow", gate)])
    others = pipeline.run(contexts(2, start=100))
    gate.await_arrival()
    producer = threading.Thread(target=lambda: results.extend(pipeline.run(contexts(16), cancel_token=token)))
    producer.start()
    until(lambda: pipeline.background_stats()["active"] == 18)
    token.cancel()
    producer.join(PATIENCE)
    until(lambda: pipeline.background_stats()["active"] == 2)
    assert [(type(result.error), result.failed_at) for result in results] == [(PipelineCancelled, "Slow")] * 16
    assert sorted(told) == list(range(16))
    gate.open()
    pipeline.wait_for_background(PATIENCE)
    assert all(result.output for result in others)


@pytest.mark.parametrize("is_async", [False, True])
def test_cancelling_the_task_cancels_the_token_at_once(is_async):
    gate, token, told = Gate(), CancellationToken(), []

    async def hang(_):
        gate.reached.set()
        await asyncio.Event().wait()

    pipeline = Pipeline([step(on_failure=lambda _, error: told.append(error)), step(action=hang if is_async else gate)])

    async def main():
        task = asyncio.create_task(pipeline.run_async(contexts(5), cancel_token=token))
        await asyncio.to_thread(gate.await_arrival)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(until, lambda: told)

    asyncio.run(main())
    gate.open()
    assert token.is_cancelled and [type(error) for error in told] == [PipelineCancelled]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_foreground_exit_reaches_the_caller(workers):
    with pytest.raises(SystemExit):
        Pipeline([step(action=fail(SystemExit()))]).run(contexts(1), workers=workers)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_cancels_and_is_raised_wherever_the_caller_waits():
    assert (
        python("""
        import asyncio, signal, threading, time

        signal.signal(signal.SIGINT, signal.default_int_handler)
        main = threading.get_ident()

        class Quick:
            requires = provides = frozenset()
            def __call__(self, ctx):
                return ctx

        class Stuck(Quick):
            def __call__(self, ctx):
                reached.set()
                while True:
                    time.sleep(0.05)

        class Awaiting(Quick):
            async def __call__(self, ctx):
                reached.set()
                await asyncio.Event().wait()

        class Behind(Stuck):
            async_boundary = True

        def inputs(count):
            return [StepContext()] * count

        for step, wait in [
            (Stuck(), lambda: pipeline.run(inputs(3), cancel_token=token)),
            (Stuck(), lambda: pipeline.run(inputs(3), workers=2, cancel_token=token)),
            (Awaiting(), lambda: pipeline.run(inputs(3), cancel_token=token)),
            (Branch(Quick(), Stuck()), lambda: pipeline.run(inputs(3), cancel_token=token)),
            (Behind(), lambda: pipeline.run(inputs(99), cancel_token=token)),
            (Behind(), lambda: list(pipeline.stream(inputs(3), cancel_token=token))),
            (Behind(), lambda: (pipeline.run(inputs(3), cancel_token=token), pipeline.wait_for_background())),
            (Stuck(), lambda: asyncio.run(pipeline.run_async(inputs(3), cancel_token=token))),
        ]:
            pipeline, token, reached = Pipeline([step]), CancellationToken(), threading.Event()
            threading.Thread(
                target=lambda: (reached.wait(), time.sleep(0.15), signal.pthread_kill(main, signal.SIGINT))
            ).start()
            try:
                wait()
            except KeyboardInterrupt:
                print(token.is_cancelled)
        """)
        == ["True"] * 8
    )
