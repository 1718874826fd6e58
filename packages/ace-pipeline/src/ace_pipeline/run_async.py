"""A run on the caller's event loop, which it never blocks."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable

from .context import StepContext
from .drivers import Child
from .errors import as_failure
from .run import Event, Post, Run
from .sample import Sample, SampleResult
from .threads import Outcome, adopt, spawn
from .walk import attempt

Contexts = Iterable[StepContext] | AsyncIterable[StepContext]

# A loop holds its tasks weakly, and the samples of a closed stream still have to finish.
_running: set[asyncio.Task[None]] = set()


class LoopDriver:
    """Async steps run on the current loop, and sync steps on the engine's threads."""

    async def call(self, function: Callable[..., object], argument: object, is_async: bool) -> object:
        output = function(argument) if is_async else await _in_thread(partial(function, argument))
        return await output if isawaitable(output) else output

    async def gather(self, children: Sequence[Child]) -> list[Exception | None]:
        endings = await asyncio.gather(*(child() for child in children), return_exceptions=True)
        return [None if ending is None else as_failure(ending) for ending in endings]


def _tell(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], argument: object) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody is listening.
        loop.call_soon_threadsafe(callback, argument)


async def _in_thread(call: Callable[[], object]) -> object:
    loop = asyncio.get_running_loop()
    variables = copy_context()
    reply: asyncio.Queue[Outcome[object]] = asyncio.Queue()
    spawn(lambda: _tell(loop, reply.put_nowait, variables.run(Outcome, call)))
    outcome = await reply.get()
    adopt(variables)
    return outcome.unwrap()


async def _foreground(run: Run, sample: Sample, post: Post) -> None:
    ending: BaseException | None
    try:
        ending = await attempt(run.nodes, sample, LoopDriver(), run.hooks)
    except asyncio.CancelledError as cancelled:
        ending = cancelled
    except (KeyboardInterrupt, SystemExit) as interrupt:
        run.token.cancel()
        sample.settle(interrupt)
        raise
    except BaseException as interrupt:  # noqa: BLE001 - raised in the caller's task
        ending = interrupt
        post(interrupt)
    if ending is not None and sample.handlers:
        spawn(partial(_hand_over_off_loop, run, sample, ending, post))
    else:
        run.hand_over(sample, ending, post)


def _hand_over_off_loop(run: Run, sample: Sample, ending: BaseException, post: Post) -> None:
    """A failure calls `on_failure` handlers, which may block."""
    try:
        run.hand_over(sample, ending, post)
    except BaseException as interrupt:  # noqa: BLE001 - raised in the caller's task
        post(interrupt)


async def _each(contexts: Iterable[StepContext]) -> AsyncIterator[StepContext]:
    for ctx in contexts:
        yield ctx


async def drive(run: Run, contexts: Contexts) -> AsyncGenerator[SampleResult, None]:
    """Carry out a run. A task of its own reads the input, so that a slow source holds back no result."""
    loop = asyncio.get_running_loop()
    events: asyncio.Queue[Event | BaseException | None] = asyncio.Queue()  # None only wakes this generator.
    post = partial(_tell, loop, events.put_nowait)
    wanted = asyncio.Event()
    tasks: set[asyncio.Task[None]] = set()

    async def feed() -> None:
        async for ctx in contexts if isinstance(contexts, AsyncIterable) else _each(contexts):
            sample = run.begin(ctx)
            task = loop.create_task(_foreground(run, sample, post), context=sample.variables)
            for holder in (tasks, _running):
                holder.add(task)
                task.add_done_callback(holder.discard)
            wanted.clear()
            events.put_nowait(None)
            await wanted.wait()
            if run.stopped:
                return

    if run.stopped:
        return
    feeder = loop.create_task(feed())
    feeder.add_done_callback(lambda _: events.put_nowait(None))
    unsubscribe = run.token.on_cancel(partial(post, None))
    try:
        while not feeder.done() or run.in_hand:
            if run.stopped:
                feeder.cancel()
            elif events.empty() and run.busy < run.workers:
                wanted.set()
            event = await events.get()
            if event is not None and (result := run.receive(event)) is not None:
                yield result
    except GeneratorExit:
        raise
    except BaseException:
        run.token.cancel()
        for task in tasks:
            task.cancel()
        raise
    finally:
        unsubscribe()
        feeder.cancel()
    if not (feeder.cancelled() and run.stopped):
        feeder.result()
