import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import pytest

from ace_pipeline import Branch, Pipeline, PipelineCancelled, SkipSample, StepContext, step_scope_var
from tests.pipeline.kit import PATIENCE, Gate, background, contexts, fail, finish, step, write

PLACES = {
    "foreground": lambda inner: [inner],
    "background": lambda inner: [background(), inner],
    "nested": lambda inner: [Pipeline([Pipeline([inner])])],
    "nested in the background": lambda inner: [background(), Pipeline([inner])],
}
places = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
sync_and_async = pytest.mark.parametrize("is_async", [False, True])


@places
@sync_and_async
def test_a_failure_ends_only_its_own_sample(mode, place, is_async):
    error = ValueError("bad")
    pipeline = Pipeline([*place(step("Picky", fail(error, only=1), is_async=is_async)), step(action=write(done=True))])
    good, bad, other = finish(mode, pipeline, contexts(3), workers=2)
    assert (bad.sample, bad.output, bad.error, bad.failed_at) == (1, None, error, "Picky")
    assert good.output == StepContext(0, {"done": True}) and other.output == StepContext(2, {"done": True})


@pytest.mark.parametrize("place", [*PLACES.values(), lambda inner: [Branch(step(), inner)]], ids=[*PLACES, "branch"])
def test_a_skip_is_a_success_with_the_context_the_step_was_given(mode, place):
    told = []
    inner = Pipeline([step(action=write(b=2)), step(action=fail(SkipSample))])
    first = step(action=write(a=1), on_failure=lambda *args: told.append(args))
    [result] = finish(mode, Pipeline([first, *place(inner), step(action=write(c=3))]), contexts(1))
    assert (result.skipped, result.error, result.failed_at, told) == (True, None, None, [])
    assert result.output.metadata == {"a": 1, "b": 2}


@places
def test_on_failure_hears_of_later_failures_only(mode, place, caplog):
    error, told = ValueError("bad"), []

    def listener(name, action):
        return step(name, action, on_failure=lambda ctx, error: told.append((name, dict(ctx.metadata), error)))

    steps = [
        listener("First", write(a=1)),
        step(on_failure=lambda ctx, error: 1 / 0),
        Branch(step(), Pipeline([listener("Second", write(b=2))])),
        *place(listener("Failing", fail(error, only=1))),
    ]
    assert [result.error for result in finish(mode, Pipeline(steps), contexts(2))] == [None, error]
    assert told == [("Second", {"a": 1, "b": 2}, error), ("First", {"a": 1}, error)]
    assert "ZeroDivisionError" in caplog.text


def test_on_failure_comes_before_the_result():
    gate = Gate()
    pipeline = Pipeline([step(on_failure=lambda *_: gate()), background(action=fail(ValueError()))])
    [result] = pipeline.run(contexts(1))
    gate.await_arrival()
    assert result.error is None and pipeline.background_stats()["active"] == 1
    gate.open()
    pipeline.wait_for_background(PATIENCE)
    assert isinstance(result.error, ValueError)


def test_a_direct_call_raises_and_tells_the_earlier_steps():
    told = []
    with pytest.raises(KeyError):
        Pipeline([step(on_failure=lambda _, error: told.append(error)), step(action=fail(KeyError()))])(StepContext())
    assert len(told) == 1


def test_a_step_that_forgets_to_return_is_named(mode):
    class Forgetful:
        requires = provides = frozenset()

        def __call__(self, ctx):
            pass

    [result] = finish(mode, Pipeline([Forgetful()]), contexts(1))
    assert "Forgetful returned NoneType" in str(result.error)


@places
def test_an_async_step_whose_own_await_is_cancelled_ends_one_sample(mode, place):
    pipeline = Pipeline(place(step(action=fail(asyncio.CancelledError(), only=0), is_async=True)))
    cancelled, other = finish(mode, pipeline, contexts(2))
    assert isinstance(cancelled.error, PipelineCancelled) and other.output


def test_bad_arguments_are_refused(mode):
    with pytest.raises(TypeError, match="takes contexts, not str"):
        finish(mode, Pipeline(), ["bare"])
    with pytest.raises(ValueError, match="workers"):
        finish(mode, Pipeline(), [], workers=0)
    assert finish(mode, Pipeline(), []) == []


def test_workers_overlap_up_to_their_number(mode):
    barrier, inside, peaks = threading.Barrier(3, timeout=PATIENCE), set(), []

    def meet(ctx):
        inside.add(ctx.sample)
        barrier.wait()
        peaks.append(len(inside))
        inside.remove(ctx.sample)

    results = finish(mode, Pipeline([step(action=meet)]), contexts(12), workers=3)
    assert [result.output.sample for result in results] == list(range(12)) and max(peaks) == 3


def test_hooks_see_foreground_steps_and_cannot_fail_them(mode, caplog):
    seen = []

    class Hook:
        def before_step(self, name, ctx):
            seen.append(("before", name, dict(ctx.metadata)))
            raise RuntimeError("broken hook")

        def after_step(self, name, ctx):
            seen.append(("after", name, dict(ctx.metadata)))

    pipeline = Pipeline([step("A", write(a=1)), background()], hooks=[Hook()])
    pipeline(StepContext())
    assert finish(mode, pipeline, contexts(1))[0].output
    assert seen == [("before", "A", {}), ("after", "A", {"a": 1})] and "broken hook" in caplog.text


def test_one_worker_means_the_callers_thread():
    threads = []

    def note(_):
        threads.append(threading.current_thread())

    Pipeline([step(action=note), step(is_async=True), step(action=note)]).run(contexts(2), on_sample_done=note)
    assert threads == [threading.current_thread()] * 6


def test_async_steps_of_sync_runs_share_one_loop():
    loops = set()
    note = {"action": lambda _: loops.add(asyncio.get_running_loop()), "is_async": True}
    for workers in (1, 3):
        finish("run", Pipeline([Branch(step(**note), step(**note)), background(**note)]), contexts(4), workers=workers)
    assert len(loops) == 1


def test_run_async_keeps_async_steps_on_the_loop_and_sync_steps_off_it():
    loops, gate = set(), Gate()
    note = step(action=lambda _: loops.add(asyncio.get_running_loop()), is_async=True)
    pipeline = Pipeline([note, step(action=gate), Branch(note, Pipeline([note]))])

    async def main():
        task = asyncio.create_task(pipeline.run_async(contexts(1)))
        await asyncio.to_thread(gate.await_arrival)
        gate.open()
        assert (await task)[0].output and loops == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_run_works_inside_a_loop_even_the_engines_own(mode):
    inner = Pipeline([step(action=write(inner=True), is_async=True)])

    async def run_inner(ctx):
        return inner.run([ctx], workers=2)[0].output

    assert finish(mode, Pipeline([step(action=run_inner)]), contexts(1))[0].output.metadata == {"inner": True}


def test_one_pipeline_serves_many_threads():
    pipeline = Pipeline([step(), background(max_workers=3), step(action=write(done=True))])
    with ThreadPoolExecutor(6) as pool:
        streams = pool.map(lambda n: finish("stream", pipeline, contexts(200, 200 * n), workers=1 + n % 2), range(6))
        assert [result.output.sample for results in streams for result in results] == list(range(1200))
    assert pipeline.background_stats() == {"active": 0, "completed": 1200}


@sync_and_async
@pytest.mark.parametrize("workers", [1, 3])
def test_context_variables_follow_each_sample(mode, workers, is_async):
    from_input, from_step = ContextVar("from_input"), ContextVar("from_step", default=None)

    def inputs():
        for ctx in contexts(6):
            from_input.set(ctx.sample)
            yield ctx

    def mark(ctx):
        assert from_step.get() is None
        from_step.set(ctx.sample)

    def check(ctx):
        assert from_input.get() == from_step.get() == ctx.sample

    both = Branch(step(action=check), step(action=check), step(action=check, is_async=True))
    pipeline = Pipeline([step(action=mark, is_async=is_async), both, background(action=check), both])
    assert [result.error for result in finish(mode, pipeline, inputs(), workers=workers)] == [None] * 6
    assert from_step.get() is None


def test_every_call_runs_inside_the_step_scope(mode):
    path, seen, failed = ContextVar("path", default=()), [], []

    @contextmanager
    def scope(name, ctx):
        token = path.set((*path.get(), name))
        try:
            yield
        except Exception:
            failed.append(name)
            raise
        finally:
            path.reset(token)

    def note(_):
        seen.append(path.get())

    steps = [
        step("A", note),
        Branch(step("B", note, is_async=True)),
        background("C", max_batch=2, call_batch=lambda batch: note(batch) or batch),
        step("D", fail(SkipSample, only=0)),
        step("E", fail(ValueError())),
    ]
    variables = copy_context()
    variables.run(step_scope_var.set, scope)
    assert variables.run(finish, mode, Pipeline(steps), contexts(1))[0].skipped
    assert seen == [("A",), ("Branch", "B"), ("C",)] and failed == []
    variables.run(finish, mode, Pipeline(steps), contexts(1, start=1))
    assert failed == ["E"]
