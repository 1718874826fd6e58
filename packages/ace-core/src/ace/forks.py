"""Threads do not survive a fork, and their locks stay held. Objects that own either rebuild them in the child."""

import logging
import os
import threading
import weakref
from typing import Protocol


class Rebuilds(Protocol):
    def reset(self) -> None: ...


_watched: weakref.WeakSet[Rebuilds] = weakref.WeakSet()

# Held around slow imports on ACE's own threads: a child forked in mid-import would wait for that import for ever.
importing = threading.Lock()


def reset_now_and_after_fork(owner: Rebuilds) -> None:
    owner.reset()
    _watched.add(owner)


def _reset_all() -> None:
    importing.release()
    for owner in list(_watched):
        owner.reset()


if hasattr(os, "register_at_fork"):
    assert logging  # imported first, so that a fork takes its lock after ours
    os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=_reset_all)
