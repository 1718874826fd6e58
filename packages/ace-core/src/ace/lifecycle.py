"""A script that ends right after a run must still learn from it."""

import concurrent.futures.thread
import sys
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from typing import Protocol

EXIT_SECONDS = 30.0


class Finishes(Protocol):
    def finish(self, timeout: float) -> bool:
        """Wait for the work in hand; False if there is still some."""


_watched: weakref.WeakSet[Finishes] = weakref.WeakSet()


def finish_at_exit(worker: Finishes) -> None:
    _watched.add(worker)
    _install()


@cache
def _install() -> None:
    # Public `atexit` is too late: thread pools, which resolve host names, refuse work by then. These callbacks run
    # newest first, so ours comes before the one that `concurrent.futures.thread` registered on import.
    assert concurrent.futures.thread
    with suppress(RuntimeError):  # already exiting
        threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


def _finish_all() -> None:
    busy = [worker for worker in list(_watched) if not worker.finish(0.2)]
    if not busy:
        return
    _say(f"finishing learning, for at most {EXIT_SECONDS:.0f} s (Ctrl-C skips this).")
    deadline = time.monotonic() + EXIT_SECONDS
    with suppress(KeyboardInterrupt):
        if all(worker.finish(max(0, deadline - time.monotonic())) for worker in busy):
            return
    _say("stopped early. In a durable book the rest keeps waiting, for the next run or `ace learn`.")


def _say(message: str) -> None:
    with suppress(OSError, ValueError):  # the host may have closed the stream
        print(f"ACE: {message}", file=sys.stderr)
