"""Life inside someone else's process: forks, the exit, and switches in the environment."""

import atexit
import concurrent.futures.thread
import importlib
import logging
import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from typing import Protocol


class Rebuilds(Protocol):
    def reset(self) -> None: ...


_watched: weakref.WeakSet[Rebuilds] = weakref.WeakSet()

# Held around slow imports on ACE's own threads: a child forked in mid-import would wait for that import for ever.
importing = threading.Lock()


def import_what_the_host_peeks_at() -> None:
    """`openai` reads `httpx` out of `sys.modules`, and fails a request while a thread of ours is half through it."""
    if "openai" in sys.modules:
        with suppress(ImportError):
            importlib.import_module("httpx")


def reset_now_and_after_fork(owner: Rebuilds) -> None:
    """Threads do not survive a fork, and their locks stay held. An object that owns either rebuilds them in `reset`."""
    owner.reset()
    _watched.add(owner)


def _reset_all() -> None:
    importing.release()
    for owner in list(_watched):
        owner.reset()


if hasattr(os, "register_at_fork"):
    assert logging  # imported first, so that a fork takes its lock after ours
    os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=_reset_all)


EXIT_SECONDS = 30.0


class Finishes(Protocol):
    def finish(self, timeout: float) -> bool:
        """Wait for the work in hand; False if there is still some."""


_finishing: weakref.WeakSet[Finishes] = weakref.WeakSet()


def may_end_unannounced() -> bool:
    """Whether work that is left to a thread would be lost: in an exit handler, or a pool's worker."""
    main, multiprocessing = threading.main_thread(), sys.modules.get("multiprocessing.process")
    is_exiting = threading.current_thread() is main and not main.is_alive()
    return is_exiting or bool(multiprocessing and multiprocessing.current_process().daemon)


def finish_at_exit(worker: Finishes) -> None:
    """A script that ends right after a run must still learn from it."""
    _finishing.add(worker)
    _install()


@cache
def _install() -> None:
    # Public `atexit` is too late: thread pools, which resolve host names, refuse work by then. These callbacks run
    # newest first, so ours comes before the one that `concurrent.futures.thread` registered on import.
    assert concurrent.futures.thread
    atexit.register(_finish_all)  # once more, for what the host's other threads have recorded by then
    with suppress(RuntimeError):  # already exiting
        threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


def _finish_all() -> None:
    busy = [worker for worker in list(_finishing) if not worker.finish(0.2)]
    if not busy:
        return
    _say(f"finishing learning, for at most {EXIT_SECONDS:.0f} s (Ctrl-C skips this).")
    deadline = time.monotonic() + EXIT_SECONDS
    with suppress(KeyboardInterrupt):
        if all(worker.finish(max(0, deadline - time.monotonic())) for worker in busy):
            return
    for worker in busy:  # they have had their time
        _finishing.discard(worker)
    _say("stopped early. In a durable book the rest keeps waiting, for the next run or `ace learn`.")


def _say(message: str) -> None:
    with suppress(OSError, ValueError):  # the host may have closed the stream
        print(f"ACE: {message}", file=sys.stderr)


def is_off(variable: str) -> bool:
    return os.getenv(variable, "").lower() in ("0", "false", "no", "off")


def is_on(variable: str) -> bool:
    return bool(os.getenv(variable)) and not is_off(variable)
