"""What every runner does: epochs, the drain lock, and the meter."""

import asyncio
import contextvars
import itertools
import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Self, TypeVar, Unpack

from ace.background import Chore, Workers
from ace.errors import InputError, StoreError
from ace.observability import run_span
from ace.process import finish_at_exit, import_what_the_host_peeks_at
from ace.protocols import ACEStepContext, ReflectorLike, SkillManagerLike
from ace.providers.meter import metering
from ace.providers.settings import ModelChoice
from ace.runners.options import (
    NO_MODEL,
    LearningOptions,
    RunnerOptions,
    book_from,
    refuse_unknown,
    roles_from,
    settings_from,
    tail_from,
)
from ace.skillbook import Skillbook, SkillbookView
from ace.skillbook.views import HostView
from ace.steps import DeduplicateStep, RecordStep, Step, UpdateStep
from ace_pipeline import CancellationToken, Pipeline, SampleResult

T = TypeVar("T")
Rounds = Iterator[tuple[Iterable[ACEStepContext], bool]]

_POLL_SECONDS = 0.02

logger = logging.getLogger("ace")

_workers = Workers("ace-runner", 1)


class ACERunner:
    """The base of the runners, which send items through a pipeline that ends in `learning_tail()`.

    Subclasses override `_build_context`.
    """

    # A runner with an agent of its own never waits for another process to finish learning.
    _waits_for_lock: ClassVar[bool] = False

    def __init__(self, pipeline: Pipeline[ACEStepContext], skillbook: Skillbook) -> None:
        self.pipeline = pipeline
        self.skillbook = skillbook
        self._view = SkillbookView(skillbook)
        self.drain_lock = skillbook.drain_lock()
        self._winding_down = Chore(_workers, self._wind_down)
        self._numbers = itertools.count(1)  # on across epochs and calls, so that interval steps see short runs too
        self._holders: list[int] = []  # a process id for each run that has returned, but keeps the lock while it learns

    @classmethod
    def from_steps(
        cls,
        steps: Sequence[Step],
        ace_model: "ModelChoice | None" = None,
        *,
        ace_base_url: str | None = None,
        ace_max_tokens: int | None = None,
        ace_temperature: float | None = None,
        reflector: ReflectorLike | Step | None = None,
        skill_manager: SkillManagerLike | None = None,
        **options: Unpack[RunnerOptions],
    ) -> Self:
        """Your own execute steps, which get each item as `ctx.sample` and provide `trace`, then the standard tail.

        Roles that are not given use `ace_model`, else `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded.
        With `ACE_DISABLED=1`, your steps get no skills from `ctx.skillbook.as_prompt()` and nothing is recorded.
        """
        refuse_unknown(options, RunnerOptions, cls.__name__)
        has_roles = reflector is not None and skill_manager is not None
        if has_roles and (ace_model or ace_base_url or ace_max_tokens or ace_temperature):
            raise TypeError("Ready roles have their own model. Leave out the `ace_` options, or use from_model.")
        tuning = LearningOptions(base_url=ace_base_url, max_tokens=ace_max_tokens, temperature=ace_temperature)
        given: LearningOptions = {"dedupe": True, **options, **tuning}
        settings = settings_from(given, LearningOptions, cls.__name__, ace_model, needs_model=not has_roles)
        book = book_from(given)
        import_what_the_host_peeks_at()
        if reflector is None or skill_manager is None:
            if settings.models is None:
                if not book.database.is_server:  # where workers learn
                    logger.warning(NO_MODEL)
                record = RecordStep(book, redactor=settings.redactor, **settings.permissions(given))
                runner = cls._hosting([*steps, record, *(options.get("extra_steps") or ())], book)
                runner.drain_lock = Skillbook().drain_lock()  # it learns nothing, so it must keep nobody out
                return runner
            roles = roles_from(settings, given)
            reflector, skill_manager = reflector or roles.reflector, skill_manager or roles.skill_manager
        return cls._hosting([*steps, *tail_from(reflector, skill_manager, book, settings, given)], book)

    @classmethod
    def _hosting(cls, steps: Sequence[Step], book: Skillbook) -> Self:
        runner = cls(Pipeline(steps), book)
        runner._view = HostView(book)
        return runner

    def run(
        self,
        items: Iterable[Any],
        /,
        epochs: int = 1,
        *,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """One result for each item and epoch, in order. With `wait=False`, the last epoch is learned afterwards."""
        return self._run(items, epochs=epochs, wait=wait, workers=workers, cancel_token=cancel_token)

    async def run_async(
        self,
        items: Iterable[Any],
        /,
        epochs: int = 1,
        *,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """`run`, with async execute steps on the caller's loop. Cancelling the task cancels the run."""
        token = cancel_token or CancellationToken()
        results = []
        rounds = self._rounds(items, epochs, serial=wait and workers == 1)
        try:
            while not (has_lock := self.drain_lock.take()) and self._waits_for_lock and not token.is_cancelled:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            with self._running(has_lock):
                for contexts, must_wait in rounds:
                    results += await self.pipeline.run_async(contexts, workers, cancel_token=token)
                    if wait or must_wait:
                        await asyncio.to_thread(self.pipeline.wait_for_background)
        except asyncio.CancelledError:
            token.cancel()
            raise
        return self._in_order(results)

    def stream(
        self, items: Iterable[Any], epochs: int = 1, *, workers: int = 1, cancel_token: CancellationToken | None = None
    ) -> Generator[SampleResult, None, None]:
        """Yield each result once it is learned, and keep none, so that input of any length runs in flat memory."""
        # The next item of an iterator may be long in coming.
        rounds = self._rounds(items, epochs, serial=workers == 1, read_ahead=not isinstance(items, Iterator))

        def results() -> Generator[SampleResult, None, None]:
            with self._running(self._take_lock(cancel_token)):
                for contexts, _ in rounds:
                    yield from self.pipeline.stream(contexts, workers, cancel_token)

        return in_own_context(results())

    def wait_for_background(self, timeout: float | None = None) -> None:
        """Raises TimeoutError if learning is still going on after `timeout` seconds."""
        self.pipeline.wait_for_background(timeout)

    def finish(self, timeout: float | None = None) -> bool:
        """`wait_for_background`, with False in place of TimeoutError."""
        with suppress(TimeoutError):
            self.wait_for_background(timeout)
            return True
        return False

    def consolidate(self) -> None:
        """Settle similar skills now, if this runner does so at all. Its last lessons would wait for its next run."""
        for step in self.pipeline.steps:
            if isinstance(step, DeduplicateStep):
                step.run(if_behind=1)

    def close(self) -> None:
        """Finish the learning in hand."""
        self.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def learning_stats(self) -> dict[str, int]:
        return self.pipeline.background_stats()

    def save(self, path: str | os.PathLike[str]) -> None:
        self.skillbook.save_to_file(path)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replace the book's skills with the file's, as a new version. Every step goes on with the same book."""
        self.wait_for_background()
        self.skillbook.import_file(path, replace=True)

    def _build_context(
        self, item: Any, *, epoch: int, total_epochs: int, index: int, total: int | None, global_sample_index: int
    ) -> ACEStepContext:
        return ACEStepContext(
            sample=item,
            skillbook=self._view,
            epoch=epoch,
            total_epochs=total_epochs,
            step_index=index,
            total_steps=total,
            global_sample_index=global_sample_index,
        )

    def _run(
        self,
        items: Iterable[Any],
        *,
        epochs: int,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
        **context_options: Any,
    ) -> list[SampleResult]:
        results = []
        rounds = self._rounds(items, epochs, serial=wait and workers == 1, **context_options)
        with self._running(self._take_lock(cancel_token)):
            for contexts, must_wait in rounds:
                results += self.pipeline.run(contexts, workers, cancel_token=cancel_token)
                if wait or must_wait:
                    self.pipeline.wait_for_background()
        return self._in_order(results)

    def _in_order(self, results: list[SampleResult]) -> list[SampleResult]:
        """Undo `_arranged`."""
        return results

    def _rounds(
        self, items: Iterable[Any], epochs: int, *, serial: bool, read_ahead: bool = True, **context_options: Any
    ) -> Rounds:
        """Contexts that may run together, and whether they must be learned before the next ones start."""
        if isinstance(items, str | dict | os.PathLike) or hasattr(items, "question"):
            items = [items]
        if epochs < 1:
            raise InputError("`epochs` is 1 or more.")
        if epochs > 1 and isinstance(items, Iterator):
            raise InputError("An iterator can be read only once, so it cannot make several epochs. Pass a list.")
        total = len(items) if isinstance(items, Sized) else None
        serial &= any(isinstance(step, UpdateStep) and step.concurrency == 1 for step in self.pipeline.steps)

        arranged = self._arranged if read_ahead else iter

        def contexts(epoch: int) -> Iterator[ACEStepContext]:
            for index, item in enumerate(items, 1):
                place: dict[str, Any] = {"epoch": epoch, "total_epochs": epochs, "index": index, "total": total}
                yield self._build_context(item, **place, global_sample_index=next(self._numbers), **context_options)

        if serial:
            return (([ctx], True) for epoch in range(1, epochs + 1) for ctx in arranged(contexts(epoch)))
        return ((arranged(contexts(epoch)), epoch < epochs) for epoch in range(1, epochs + 1))

    def _arranged(self, contexts: Iterator[ACEStepContext]) -> Iterator[ACEStepContext]:
        """The contexts in the order in which they run. This may read ahead."""
        return contexts

    def _take_lock(self, token: CancellationToken | None) -> bool:
        if self.drain_lock.take():
            return True
        if self._waits_for_lock:
            logger.info("Another process is learning in this book. Waiting for it.")
        while self._waits_for_lock and not (token and token.is_cancelled):
            time.sleep(0.1)
            if self.drain_lock.take():
                return True
        return False

    @contextmanager
    def _running(self, has_lock: bool, daily_limit: float | None = None) -> Iterator[None]:
        """Around each run. It releases the drain lock, if `has_lock`, once the background has nothing left."""
        finish_at_exit(self)
        try:
            with metering(self.skillbook.ledger, daily_limit=daily_limit), run_span(type(self).__name__):
                if has_lock:
                    with suppress(StoreError):  # the run meets the same cause, and reports it
                        self.skillbook.inbox.expire()
                yield
        finally:
            if self.learning_stats["active"]:
                if has_lock:
                    self._holders.append(os.getpid())
                self._winding_down.wake()  # which also keeps this runner alive for the exit to finish
            elif has_lock:
                self.drain_lock.release()

    def _wind_down(self) -> float | None:
        if self.learning_stats["active"]:
            return _POLL_SECONDS
        while self._holders:
            if self._holders.pop() == os.getpid():  # a forked child holds none of its parent's
                self.drain_lock.release()
        return None


def in_own_context(source: Generator[T, None, None]) -> Generator[T, None, None]:
    """Keep the context variables that a generator sets from leaking to its consumer between items."""
    context = contextvars.copy_context()
    try:
        while True:
            yield context.run(source.__next__)
    except StopIteration:
        return
    finally:
        context.run(source.close)
