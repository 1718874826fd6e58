"""A lock that many can share or one can hold alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ace.forks import reset_now_and_after_fork


class SoloLock:
    """Whoever waits to be alone goes before those who come later to share."""

    def __init__(self) -> None:
        reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._door = threading.Lock()
        self._left = threading.Condition()
        self._sharing = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._door, self._left:
            self._sharing += 1
        try:
            yield
        finally:
            with self._left:
                self._sharing -= 1
                self._left.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._left:
                self._left.wait_for(lambda: not self._sharing)
            yield
