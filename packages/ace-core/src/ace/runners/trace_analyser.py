"""Learning from runs that are over."""

import os
from collections.abc import Generator, Iterable, Iterator
from itertools import takewhile
from typing import Any, Self, Unpack

from ace.errors import InputError, LearningPausedError, StoreError
from ace.protocols import ACEStepContext, ReflectorLike, SkillManagerLike
from ace.runners.base import ACERunner, Rounds, in_own_context
from ace.runners.options import LearningOptions, ModelChoice, RunnerOptions, book_from, roles_from, tail_from
from ace.steps import Step
from ace.store import TraceRecord
from ace_pipeline import CancellationToken, Pipeline, PipelineCancelled, SampleResult


class TraceAnalyser(ACERunner):
    """Learns from recorded traces of any shape. One that the book has already learned costs nothing."""

    _waits_its_turn = True

    @classmethod
    def from_roles(
        cls, *, reflector: ReflectorLike | Step, skill_manager: SkillManagerLike, **options: Unpack[RunnerOptions]
    ) -> Self:
        book = book_from(options)
        return cls(Pipeline(tail_from(reflector, skill_manager, book, options)), book)

    @classmethod
    def from_model(cls, model: "ModelChoice | None" = None, **options: Unpack[LearningOptions]) -> Self:
        """Without a model: `ACE_MODEL`, else `ace.toml`, else the local model."""
        roles = roles_from(model, options)
        rest: RunnerOptions = options
        return cls.from_roles(reflector=roles.reflector, skill_manager=roles.skill_manager, **rest)

    def run(
        self,
        traces: Iterable[Any],
        epochs: int = 1,
        *,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """For files, pass `read_traces(paths)`. A part that it could not read is a result with an error."""
        return super().run(traces, epochs, wait=wait, workers=workers, cancel_token=cancel_token)

    def drain(
        self,
        *,
        wait_for_turn: bool = True,
        daily_limit: float | None = None,
        epoch: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> Generator[SampleResult, None, None]:
        """Learn from whatever waits in the inbox, and yield each result. Its `sample` is the `TraceRecord`.

        It stops early, with the rest still waiting, after a result whose error `is_pause`. With
        `wait_for_turn=False` it leaves the work to any other process that is already draining. A `daily_limit`
        counts the spend as unattended, and pauses at so many dollars of that in the store.
        """
        return in_own_context(self._drain(wait_for_turn, daily_limit, epoch, cancel_token))

    def context_of(self, record: TraceRecord, epoch: int = 1) -> ACEStepContext:
        """What the pipeline takes for a trace that is already in the inbox."""
        number = next(self._numbers)
        return ACEStepContext(
            record, mode="offline", skillbook=self._view, record=record, epoch=epoch, global_sample_index=number
        )

    def _drain(
        self, wait: bool, daily_limit: float | None, epoch: int, token: CancellationToken | None
    ) -> Generator[SampleResult, None, None]:
        inbox = self.skillbook.inbox
        paused = False

        def contexts(records: Iterator[TraceRecord]) -> Iterator[ACEStepContext]:
            return (self.context_of(record, epoch) for record in takewhile(lambda _: not paused, records))

        # Look again after each release: others may have recorded, and left the work to us, until that moment.
        while not paused and inbox.has_waiting() and (self._take_turn(token) if wait else self._turn.take()):
            with self._running(has_turn=True, daily_limit=daily_limit):
                inbox.expire()
                for result in self.pipeline.stream(contexts(inbox.records("waiting")), cancel_token=token):
                    paused |= is_pause(result.error)
                    if result.error and not is_pause(result.error):  # nothing may wait for ever, or be paid for twice
                        paused |= inbox.is_due(result.sample)
                    yield result
            paused |= bool(token and token.is_cancelled)

    def _rounds(self, items: Iterable[Any], epochs: int, **options: Any) -> Rounds:
        if isinstance(items, os.PathLike) or (isinstance(items, str) and os.path.exists(items)):  # noqa: PTH110
            raise InputError(f"{items} is a path, not a trace. Pass ace.read_traces([path]).")
        return super()._rounds(items, epochs, **options)

    def _build_context(self, item: Any, **place: Any) -> ACEStepContext:
        return super()._build_context(item, **place).replace(trace=item, mode="offline")


def is_pause(error: BaseException | None) -> bool:
    """Whether a result's error left its trace waiting."""
    return isinstance(error, LearningPausedError | StoreError | PipelineCancelled)
