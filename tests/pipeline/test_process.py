"""The engine's place in a process: import, threads, exit and fork."""

import os

import pytest

from tests.pipeline.kit import python

STEPS = """
        import asyncio, atexit, gc, os, threading, time, weakref

        class Plain:
            requires = provides = frozenset()
            def __call__(self, ctx):
                return ctx

        class Awaited(Plain):
            async_boundary = True
            max_workers = 3
            async def __call__(self, ctx):
                loops.add(asyncio.get_running_loop())
                return await asyncio.to_thread(lambda: ctx)

        def learned(count):
            return sum(r.output is not None for r in pipeline.stream([StepContext()] * count, workers=2))

        loops = set()
        pipeline = Pipeline([Branch(Plain(), Plain()), Awaited(), Plain()])
"""


def test_sync_use_loads_no_asyncio_and_building_starts_no_thread():
    assert python("""
        import sys, threading

        class Behind:
            requires = provides = frozenset()
            async_boundary = True
            def __call__(self, ctx):
                return ctx

        pipeline = Pipeline([Behind()])
        print(threading.active_count(), len(list(pipeline.stream([StepContext()]))))
        print(*{"asyncio", "logging", "concurrent.futures"} & set(sys.modules))
        """) == ["1", "1"]


def test_idle_threads_end_and_the_same_loop_comes_back():
    script = """
        import ace_pipeline.threads
        ace_pipeline.threads.IDLE_SECONDS = 0.02
        for _ in range(2):
            print(learned(20))
            while threading.active_count() > 1:
                time.sleep(0.01)
        dropped = weakref.ref(pipeline.steps[1])
        del pipeline
        gc.collect()
        print(len(loops), dropped())
        """
    assert python(STEPS + script) == ["20", "20", "1", "None"]


def test_work_can_start_at_exit():
    assert python(STEPS + "        atexit.register(lambda: print(learned(40)))") == ["40"]


def test_work_is_done_in_place_when_no_thread_can_start():
    script = """
        def refuse(self):
            raise RuntimeError("can't create new thread at interpreter shutdown")
        threading.Thread.start = refuse
        print(learned(40))
        """
    assert python(STEPS + script) == ["40"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_starts_afresh_and_leaves_the_parent_working():
    script = """
        release = threading.Event()

        class Held(Plain):
            def __call__(self, ctx):
                if ctx.sample:
                    release.wait()
                return ctx

        pipeline.then(Held())
        print(learned(5), flush=True)
        held = pipeline.run([StepContext("held")] * 3)
        if os.fork() == 0:
            loops.clear()
            gc.collect()
            print(pipeline.background_stats()["active"], learned(30))
            raise SystemExit
        os.wait()
        release.set()
        print(learned(7), sum(r.output is not None for r in held))
        """
    assert python(STEPS + script) == ["5", "0", "30", "7", "3"]
