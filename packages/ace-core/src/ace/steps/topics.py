"""`TopicQueue`: reflections that wait for curation, sorted so that related lessons meet in one request."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ace.process import reset_now_and_after_fork
from ace.protocols import TOPIC_SIZE, ACEStepContext
from ace.providers.meter import current_meter
from ace.skillbook.draft import CLOSE
from ace.skillbook.words import overlap, terms
from ace_pipeline import PipelineCancelled, cancel_token_var

Outcome = ACEStepContext | Exception


@dataclass(eq=False)
class _Waiting:
    ctx: ACEStepContext
    lessons: list[Counter[str]]
    scope: tuple[object, object]  # whose cancellation and whose bill
    outcome: Outcome | None = None

    def is_related_to(self, others: Iterable["_Waiting"]) -> bool:
        return any(overlap(mine, its) >= CLOSE for other in others for its in other.lessons for mine in self.lessons)


class TopicQueue:
    """The reflections that all of a step's threads have in hand.

    Two curations on one topic would clash, and one would be paid for again. So a lesson waits while a related one is
    being curated, and then goes with all the others on its topic, whichever thread brought them.
    """

    def __init__(self, curate: Callable[[Sequence[ACEStepContext]], list[Outcome]]) -> None:
        self._curate = curate
        reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_Waiting] = []
        self._in_hand: list[_Waiting] = []

    def curate(self, contexts: Sequence[ACEStepContext]) -> list[Outcome]:
        scope = (cancel_token_var.get(), current_meter.get())
        own = [_Waiting(ctx, [terms(str(e)) for r in ctx.reflections for e in r.taught()], scope) for ctx in contexts]
        with self._changed:
            self._waiting += own
        while batch := self._take(own):
            outcomes: list[Outcome] = [PipelineCancelled() for _ in batch]  # if this thread is interrupted
            try:
                outcomes = self._curate([each.ctx for each in batch])
            finally:
                self._settle(batch, outcomes)
        return [each.outcome for each in own if each.outcome is not None]

    def _take(self, own: list[_Waiting]) -> list[_Waiting]:
        """The next batch with one of `own` in it, or nothing once they all have an outcome."""
        with self._changed:
            while any(each.outcome is None for each in own):
                free = [e for e in self._waiting if e.scope == own[0].scope and not e.is_related_to(self._in_hand)]
                if mine := [each for each in free if each in own]:
                    batch = [*mine, *(each for each in free if each not in own and each.is_related_to(mine))]
                    del batch[max(TOPIC_SIZE, len(mine)) :]
                    self._waiting = [each for each in self._waiting if each not in batch]
                    self._in_hand += batch
                    return batch
                self._changed.wait()
        return []

    def _settle(self, batch: list[_Waiting], outcomes: list[Outcome]) -> None:
        with self._changed:
            for each, outcome in zip(batch, outcomes, strict=True):
                each.outcome = outcome
                self._in_hand.remove(each)
            self._changed.notify_all()
