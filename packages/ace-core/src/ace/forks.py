"""Threads do not survive a fork, and their locks stay held. Objects that own either rebuild them in the child."""

import os
import weakref
from typing import Protocol


class Rebuilds(Protocol):
    def reset(self) -> None: ...


_watched: weakref.WeakSet[Rebuilds] = weakref.WeakSet()


def reset_now_and_after_fork(owner: Rebuilds) -> None:
    owner.reset()
    _watched.add(owner)


def _reset_all() -> None:
    for owner in list(_watched):
        owner.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
