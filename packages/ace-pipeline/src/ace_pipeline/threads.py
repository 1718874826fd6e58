"""The engine's daemon threads: started on demand, reused while busy, gone when idle.

A `concurrent.futures` pool would refuse work at interpreter exit, when a short script still has to finish its own.
"""

import os
import threading
from collections.abc import Callable
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
Job = Callable[[], object]

IDLE_SECONDS = 1.0
POLL_SECONDS = 0.1
"""Waits wake this often, because not every platform lets Ctrl-C interrupt a lock."""

_idle: list[SimpleQueue[Job]] = []


def after_fork(callback: Job) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


after_fork(_idle.clear)


def try_spawn(job: Job) -> bool:
    """Start `job` on a thread of its own. False if there is none to be had, as on Python 3.12 at exit."""
    try:
        _idle.pop().put(job)
    except IndexError:
        inbox: SimpleQueue[Job] = SimpleQueue()
        inbox.put(job)
        try:
            threading.Thread(target=_serve, args=(inbox,), name="ace-pipeline", daemon=True).start()
        except RuntimeError:
            return False
    return True


def spawn(job: Job) -> None:
    """Start `job` on a thread of its own, or failing that do it here."""
    if not try_spawn(job):
        job()


def _serve(inbox: SimpleQueue[Job]) -> None:
    while True:
        try:
            job = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # Claimed just now: a job is on its way.
            return
        Context().run(job)
        del job  # An idle thread must not keep a pipeline alive.
        _idle.append(inbox)


def take(queue: SimpleQueue[T]) -> T:
    """Wait for the next item, interruptibly."""
    while True:
        try:
            return queue.get(timeout=POLL_SECONDS)
        except Empty:
            continue


class Outcome(Generic[T]):
    """What a call returned or raised, on its way to another thread."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        try:
            self._value = call()
        except BaseException as error:  # noqa: BLE001 - raised again by unwrap()
            self._error = error

    def unwrap(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value


def adopt(variables: Context) -> None:
    """Take over the context variables that a step set in another thread, as if it had run in this one."""
    unset = object()
    for variable, value in variables.items():
        if variable.get(unset) is not value:
            variable.set(value)
