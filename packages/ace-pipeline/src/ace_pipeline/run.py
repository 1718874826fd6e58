"""One run: takes input as workers come free, and learns from events what became of it."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from .background import Background
from .cancellation import CancellationToken
from .context import StepContext
from .drivers import BLOCKING, complete
from .errors import notify
from .node import Node
from .protocols import PipelineHook
from .sample import Sample, SampleResult
from .stage import Stage
from .threads import spawn, take
from .walk import attempt


class Event(NamedTuple):
    result: SampleResult
    frees_worker: bool
    finished: bool


Post = Callable[[Event | BaseException], object]


@dataclass
class Run:
    """The bookkeeping that sync and async runs share. Only `hand_over` may be called from other threads."""

    nodes: Sequence[Node]
    hooks: Sequence[PipelineHook]
    background: Background
    stages: Sequence[Stage]
    workers: int
    token: CancellationToken
    streaming: bool
    on_sample_done: Callable[[SampleResult], object] | None
    results: list[SampleResult] = field(default_factory=list)
    """In input order. A stream keeps none."""
    busy: int = 0
    unfinished: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.workers, int) or self.workers < 1:
            raise ValueError(f"workers must be a whole number of 1 or more, not {self.workers!r}.")

    @property
    def in_hand(self) -> bool:
        """Whether the caller has anything left to wait for."""
        return bool(self.busy or self.unfinished)

    @property
    def stopped(self) -> bool:
        """A cancelled stream takes no more input, which may be endless. A list of results has one for each sample."""
        return self.streaming and self.token.is_cancelled

    def begin(self, ctx: object) -> Sample:
        if not isinstance(ctx, StepContext):
            raise TypeError(
                f"A pipeline takes contexts, not {type(ctx).__name__}. Wrap each sample: StepContext(sample=...)."
            )
        sample = Sample(ctx, self.token)
        self.busy += 1
        if self.streaming:
            self.unfinished += 1
        else:
            self.results.append(sample.result)
        return sample

    def hand_over(self, sample: Sample, ending: BaseException | None, post: Post) -> None:
        """End a sample's foreground part. Its worker is free once the background has room for it."""
        if ending is None and self.stages:
            admitted = partial(post, Event(sample.result, True, False))
            self.background.submit(sample, self.stages, admitted, partial(self._finished, post))
        else:
            sample.settle(ending)
            post(Event(sample.result, True, True))

    def _finished(self, post: Post, result: SampleResult) -> None:
        if self.streaming:
            post(Event(result, False, True))

    def receive(self, event: Event | BaseException) -> SampleResult | None:
        """Take note of an event, and return the result to yield, if there is one."""
        if isinstance(event, BaseException):
            raise event
        if event.frees_worker:
            self.busy -= 1
            if self.on_sample_done is not None:
                notify(self.on_sample_done, event.result)
        if event.finished and self.streaming:
            self.unfinished -= 1
            return event.result
        return None


def drive(run: Run, contexts: Iterable[StepContext]) -> Generator[SampleResult, None, None]:
    """Carry out a run from the caller's thread, which is also the one that reads the input."""
    events: SimpleQueue[Event | BaseException] = SimpleQueue()
    source = iter(contexts)
    reading = True
    input_error: Exception | None = None
    try:
        while reading or run.in_hand:
            if not reading or run.busy == run.workers or not events.empty():
                if (result := run.receive(take(events))) is not None:
                    yield result
            elif run.stopped:
                reading = False
            else:
                try:
                    sample = run.begin(next(source))
                except StopIteration:
                    reading = False
                except Exception as error:  # noqa: BLE001 - raised below, once the samples in hand have their results
                    reading, input_error = False, error
                else:
                    if run.workers == 1:
                        _foreground(run, sample, events.put)
                    else:
                        spawn(partial(_foreground_on_worker, run, sample, events.put))
    except GeneratorExit:
        raise
    except BaseException:
        run.token.cancel()
        raise
    if input_error is not None:
        raise input_error


def _foreground(run: Run, sample: Sample, post: Post) -> None:
    try:
        ending = sample.variables.run(complete, attempt(run.nodes, sample, BLOCKING, run.hooks))
    except BaseException as interrupt:
        run.token.cancel()
        sample.settle(interrupt)
        raise
    run.hand_over(sample, ending, post)


def _foreground_on_worker(run: Run, sample: Sample, post: Post) -> None:
    try:
        _foreground(run, sample, post)
    except BaseException as interrupt:  # noqa: BLE001 - raised in the caller's thread
        post(interrupt)
