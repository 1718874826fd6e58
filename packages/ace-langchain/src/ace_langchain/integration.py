"""What the middleware and the wrapper share: the choice of a book, and recording."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig

from ace import InputError, Learner, LearnerOptions, SkillPrompt
from ace_langchain.result import to_trace
from ace_langchain.transcript import Transcript

BookFor: TypeAlias = Callable[[RunnableConfig], str]

logger = logging.getLogger("ace")

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("ace_langchain_trace_ids", default=())


@contextmanager
def trace_ids() -> Iterator[list[str]]:
    """Collect the ids of the runs that start inside the block, each once it is recorded."""
    ids: list[str] = []
    token = _collectors.set((*_collectors.get(), ids))
    try:
        yield ids
    finally:
        _collectors.reset(token)


def learner_from(model: Any, learner: Learner | None, options: LearnerOptions) -> Learner:
    if learner is not None and (model is not None or options):
        raise InputError("Pass either `learner` or a model and options. A ready learner has its own.")
    return learner or Learner(model, **options)


def learner_for(learner: Learner, book_for: BookFor | None, config: RunnableConfig) -> Learner | None:
    """None if ACE stays out of this run. A run without a book of its own never falls back to a shared one."""
    if not learner.enabled:
        return None
    if book_for is None:
        return learner
    try:
        name = book_for(config)
        if not isinstance(name, str) or not name:
            raise InputError(f"It returned {name!r}, not a book's name.")
        return learner.for_book(name)
    except Exception as error:  # noqa: BLE001 - the host must never fail because of ACE
        logger.error("`book_for` failed, so this run gets no skills and is not recorded. %r", error)
        return None


class Recording:
    """Where one run goes when it ends. Made at its start, since a stream can end in any context."""

    def __init__(self, learner: Learner, run_id: object) -> None:
        self.learner = learner
        self._trace_id = str(run_id) if run_id else None
        self._collectors = _collectors.get()

    def finish(self, transcript: Transcript, prompt: SkillPrompt, error: BaseException | None) -> None:
        try:
            result = transcript.result(error)
            if result.private:
                logger.info("This run is not recorded, as the agent's middleware kept it from the model.")
                return
            trace_id = self.learner.record(
                to_trace(result),
                prompt=prompt,
                success=None if result.success else False,
                trace_id=self._trace_id,
                source="langchain",
                wait=False,
            )
        except Exception:
            logger.exception("Could not record this run.")
            return
        for ids in self._collectors:
            ids.append(trace_id)
