"""Everything past one pipeline's async boundary."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakSet

from .cancellation import CancellationToken
from .errors import log_failure
from .node import Node
from .sample import Sample, SampleResult
from .stage import Stage, Ticket
from .threads import POLL_SECONDS, after_fork, spawn


class _Group(NamedTuple):
    """The unfinished samples of one token."""

    samples: set[Sample]
    unsubscribe: Callable[[], None]


class Background:
    def __init__(self) -> None:
        self._nodes: Sequence[Node] = ()
        self.reset()
        _backgrounds.add(self)

    def reset(self) -> None:
        """Start with no work in hand, as the child of a fork must: that work is the parent's."""
        self._lock = threading.RLock()
        self._drained = threading.Condition(self._lock)
        self._groups: dict[CancellationToken, _Group] = {}
        self._completed = 0
        self.stages = tuple(map(Stage, self._nodes))

    def grow_to(self, nodes: Sequence[Node]) -> None:
        """Add a stage for each new step. The earlier stages stay, and with them their limits."""
        self.stages += tuple(map(Stage, nodes[len(self._nodes) :]))
        self._nodes = nodes

    def submit(
        self,
        sample: Sample,
        stages: Sequence[Stage],
        admitted: Callable[[], object],
        finished: Callable[[SampleResult], object],
    ) -> None:
        """Hand over a sample without blocking. The callbacks may come from any thread, and must not block."""
        sample.variables = sample.variables.copy()  # The foreground may still be inside the original.
        finish = partial(self._finish, finished)
        try:
            self._track(sample)
            stages[0].offer([Ticket(sample, tuple(stages[1:]), finish, admitted)])
        except BaseException as interrupt:
            if not sample.queued:
                finish(sample, interrupt)
            raise

    def _track(self, sample: Sample) -> None:
        token = sample.token
        with self._lock:
            if token not in self._groups:
                self._groups[token] = _Group(set(), token.on_cancel(partial(spawn, partial(self._evict, token))))
            self._groups[token].samples.add(sample)

    def _evict(self, token: CancellationToken) -> None:
        for stage in self.stages:
            stage.evict(token)

    def _finish(self, finished: Callable[[SampleResult], object], sample: Sample, ending: BaseException | None) -> None:
        try:
            sample.settle(ending)
        except BaseException as error:  # noqa: BLE001 - even an on_failure that exits must not take a worker along
            log_failure("An on_failure handler", error)
        with self._lock:
            self._completed += 1
            if group := self._groups.get(sample.token):
                group.samples.discard(sample)
                if not group.samples:
                    del self._groups[sample.token]
                    group.unsubscribe()
                    self._drained.notify_all()
        finished(sample.result)

    def stats(self) -> dict[str, int]:
        with self._lock:
            return {"active": sum(len(group.samples) for group in self._groups.values()), "completed": self._completed}

    def wait(self, timeout: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            with self._lock:
                while self._groups:
                    remaining = deadline - time.monotonic()
                    if remaining <= 0:
                        raise TimeoutError(
                            f"{self.stats()['active']} samples are still in the background after {timeout} seconds. "
                            "They carry on: wait again, or cancel their token."
                        )
                    self._drained.wait(min(remaining, POLL_SECONDS))
        except KeyboardInterrupt:
            for token in self._groups.copy():
                token.cancel()
            raise


_backgrounds: WeakSet[Background] = WeakSet()


def _reset_all() -> None:
    for background in _backgrounds:
        background.reset()


after_fork(_reset_all)
