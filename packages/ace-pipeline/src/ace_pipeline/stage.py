"""One background step: its bounded queue and its workers."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from .cancellation import CancellationToken
from .drivers import BLOCKING, complete
from .errors import PipelineCancelled, SkipSample
from .node import Node
from .sample import Sample
from .threads import spawn, take
from .walk import scoped, walk

MIN_CAPACITY = 16


class Ticket(NamedTuple):
    """A sample on its way through the background."""

    sample: Sample
    onward: "tuple[Stage, ...]"
    finish: Callable[[Sample, BaseException | None], None]
    admitted: Callable[[], object]
    """Tells the producer that the queue has taken the sample, so that it may bring another."""


class Stage:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._capacity = max(MIN_CAPACITY, 2 * node.max_workers * node.max_batch)
        self._lock = threading.Lock()
        self._queue: deque[Ticket] = deque()
        self._held_back: deque[Ticket] = deque()
        self._workers = 0
        self._summoned = False

    def offer(self, tickets: Sequence[Ticket]) -> None:
        """Queue the samples of one token. This never blocks: a producer waits for `admitted` in its own way."""
        token = tickets[0].sample.token
        with self._lock:
            for ticket in tickets:
                ticket.sample.queued = True
                ticket.sample.result.context = ticket.sample.ctx
                self._held_back.append(ticket)
            self._admit()
        if token.is_cancelled:
            spawn(partial(self.evict, token))
        self._summon()

    def _summon(self) -> None:
        """Start a worker if there is work and room for one. Only one is on its way at a time; it calls the next."""
        try:
            with self._lock:
                if self._summoned or not self._queue or self._workers == self._node.max_workers:
                    return
                self._summoned = True
            spawn(self._work)
        except BaseException:
            self._summoned = False  # After Ctrl-C, nobody may be coming.
            raise

    def evict(self, token: CancellationToken) -> None:
        """End the waiting samples of a cancelled token, however busy the workers are."""
        with self._lock:
            queued = _extract(self._queue, token, len(self._queue))
            held_back = _extract(self._held_back, token, len(self._held_back))
            self._admit()
        for ticket in held_back:
            ticket.admitted()
        for ticket in queued + held_back:
            try:
                ticket.sample.enter(self._node)
            except PipelineCancelled as cancelled:
                ticket.finish(ticket.sample, cancelled)

    def _admit(self) -> None:
        while self._held_back and len(self._queue) < self._capacity:
            ticket = self._held_back[0]
            del self._held_back[0]  # Unlike popleft(), this gives Ctrl-C no moment at which the ticket is nowhere.
            self._queue.append(ticket)
            ticket.admitted()

    def _work(self) -> None:
        # A worker counts itself in, so that an interrupt in the thread that started it cannot spoil the count.
        with self._lock:
            self._summoned = False
            if self._workers == self._node.max_workers:
                return
            self._workers += 1
        while batch := self._next_batch():
            self._summon()
            self._pass_on(batch, self._process([ticket.sample for ticket in batch]))

    def _next_batch(self) -> list[Ticket]:
        with self._lock:
            if not self._queue:
                self._workers -= 1
                return []
            batch = _extract(self._queue, self._queue[0].sample.token, self._node.max_batch)
            self._admit()
            return batch

    def _process(self, samples: list[Sample]) -> Sequence[BaseException | None]:
        """Run the step, and return for each sample the exception that ended it, if any."""
        node, first = self._node, samples[0]
        try:
            if node.call_batch is None:
                first.variables.run(complete, walk((node,), first, BLOCKING))
                return [None]
            return first.variables.run(complete, _call_batch(node, node.call_batch, samples))
        except BaseException as error:  # noqa: BLE001 - recorded in the results
            return [error] * len(samples)

    def _pass_on(self, batch: list[Ticket], endings: Sequence[BaseException | None]) -> None:
        admissions: SimpleQueue[None] = SimpleQueue()
        admitted = partial(admissions.put, None)
        onward: list[Ticket] = []
        following = self
        for ticket, ending in zip(batch, endings, strict=True):
            if ending is None and ticket.onward:
                following = ticket.onward[0]
                onward.append(Ticket(ticket.sample, ticket.onward[1:], ticket.finish, admitted))
            else:
                ticket.finish(ticket.sample, ending)
        if onward:
            following.offer(onward)  # Together, so that a batch can stay one.
            for _ in onward:
                take(admissions)


def _extract(queue: deque[Ticket], token: CancellationToken, limit: int) -> list[Ticket]:
    """Remove the first `limit` tickets of this token, and keep the others in order."""
    taken: list[Ticket] = []
    others: list[Ticket] = []
    while queue and len(taken) < limit:
        ticket = queue.popleft()
        (taken if ticket.sample.token is token else others).append(ticket)
    queue.extendleft(reversed(others))
    return taken


async def _call_batch(node: Node, call: Callable[..., object], samples: list[Sample]) -> list[Exception | None]:
    for sample in samples:
        sample.step_name = node.name
    samples[0].enter(node)
    contexts = [sample.ctx for sample in samples]
    outputs = await scoped(node, contexts[0], partial(BLOCKING.call, call, contexts, False))
    if not isinstance(outputs, Sequence) or len(outputs) != len(samples):
        got = f"{len(outputs)} entries" if isinstance(outputs, Sequence) else type(outputs).__name__
        raise TypeError(
            f"{node.name}.call_batch returned {got} for {len(samples)} contexts. "
            "Return a list with one context or exception for each."
        )
    return [_accept(node, sample, output) for sample, output in zip(samples, outputs, strict=True)]


def _accept(node: Node, sample: Sample, output: object) -> Exception | None:
    if output is SkipSample:
        return SkipSample()
    if isinstance(output, Exception):
        return output
    try:
        sample.leave(node, output)
    except TypeError as error:
        return error
    return None
