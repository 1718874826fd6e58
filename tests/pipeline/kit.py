"""Steps for the engine's tests. Order is forced with events and barriers; a time-out only ends a hang."""

import asyncio
import subprocess
import sys
import textwrap
import threading
import time

from ace_pipeline import StepContext

PATIENCE = 20


def step(name="Step", action=None, *, requires=(), provides=(), is_async=False, **attributes):
    """A step of class `name` that calls `action(ctx)`, and passes its context on unless that returns a new one."""

    def call(self, ctx):
        output = action(ctx) if action else None
        return output if isinstance(output, StepContext) else ctx

    async def call_async(self, ctx):
        await asyncio.sleep(0)
        output = call(self, ctx) if not asyncio.iscoroutinefunction(action) else await action(ctx)
        return output if isinstance(output, StepContext) else ctx

    is_async = is_async or asyncio.iscoroutinefunction(action)
    instance = type(name, (), {"__call__": call_async if is_async else call})()
    vars(instance).update(requires=frozenset(requires), provides=frozenset(provides), **attributes)
    return instance


def background(name="Background", action=None, **options):
    return step(name, action, async_boundary=True, **options)


def write(**values):
    return lambda ctx: ctx.replace(metadata={**ctx.metadata, **values})


def fail(error, only=None):
    def action(ctx):
        if only is None or ctx.sample == only:
            raise error

    return action


def contexts(count, start=0):
    return [StepContext(number) for number in range(start, start + count)]


class Gate:
    """Holds up whoever calls it until it is opened."""

    def __init__(self):
        self.reached = threading.Event()
        self._open = threading.Event()

    def __call__(self, ctx=None):
        self.reached.set()
        assert self._open.wait(PATIENCE)

    def await_arrival(self):
        assert self.reached.wait(PATIENCE)

    def open(self):
        self._open.set()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)


def finish(mode, pipeline, inputs, **options):
    """The finished results of one of the four ways to run, ordered by sample."""

    async def collect():
        return [result async for result in pipeline.astream(inputs, **options)]

    results = {
        "run": lambda: pipeline.run(inputs, **options),
        "run_async": lambda: asyncio.run(pipeline.run_async(inputs, **options)),
        "stream": lambda: list(pipeline.stream(inputs, **options)),
        "astream": lambda: asyncio.run(collect()),
    }[mode]()
    if mode.startswith("run"):
        pipeline.wait_for_background(PATIENCE)
        return results
    return sorted(results, key=lambda result: result.sample)


def python(source):
    """Run a script in a process of its own, and return the words it printed."""
    script = "from ace_pipeline import *\n" + textwrap.dedent(source)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()
