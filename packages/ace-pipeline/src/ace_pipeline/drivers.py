"""How a step is called. The walk over the steps is one coroutine; a driver decides whether it ever suspends."""

from collections.abc import Callable, Coroutine, Sequence
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from queue import SimpleQueue
from typing import Protocol, TypeVar, cast

from .context import StepContext
from .threads import Outcome, spawn, take

T = TypeVar("T")
Child = Callable[[], Coroutine[object, None, Exception | None]]


class Driver(Protocol):
    async def call(self, function: Callable[..., object], argument: object, is_async: bool) -> object:
        """Call a sync or async function to its end."""

    async def gather(self, children: Sequence[Child]) -> list[Exception | None]:
        """Run the children at the same time, each with its own copy of the context variables."""


class BlockingDriver:
    """For plain threads: it blocks and never suspends, so `complete` needs no event loop."""

    async def call(self, function: Callable[..., object], argument: object, is_async: bool) -> object:
        output = function(argument)
        return output if isinstance(output, StepContext) else resolve(output)

    async def gather(self, children: Sequence[Child]) -> list[Exception | None]:
        first, *others = children
        replies: list[SimpleQueue[Outcome[Exception | None]]] = [SimpleQueue() for _ in others]
        for child, reply in zip(others, replies, strict=True):
            spawn(partial(copy_context().run, _report, child, reply))
        return [copy_context().run(complete, first()), *(take(reply).unwrap() for reply in replies)]


BLOCKING = BlockingDriver()


def _report(child: Child, reply: SimpleQueue[Outcome[Exception | None]]) -> None:
    reply.put(Outcome(lambda: complete(child())))


def complete(coroutine: Coroutine[object, None, T]) -> T:
    """Run a coroutine that awaits only the blocking driver."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    raise AssertionError("A blocking walk was suspended.")


def resolve(output: object) -> object:
    """Wait for `output`, if it is awaitable."""
    if not isawaitable(output):
        return output
    from .loop import wait_for

    return wait_for(output)
