"""Cooperative cancellation."""

from collections.abc import Callable
from contextvars import ContextVar

from .errors import notify


class CancellationToken:
    """Stops the samples of every run that was given it, each before its next step.

    It takes no lock, so `cancel()` is safe from any thread, from a signal handler and after a fork.
    """

    def __init__(self) -> None:
        self._cancelled = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        """Cancel for good, and call the subscribers in this thread. A second call does nothing."""
        self._cancelled = True
        for key in self._callbacks.copy():
            self._fire(key)

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` once on cancellation (now, if that has happened), and return a function that unsubscribes."""
        key = object()
        self._callbacks[key] = callback
        if self._cancelled:
            self._fire(key)

        def unsubscribe() -> None:
            self._callbacks.pop(key, None)

        return unsubscribe

    def _fire(self, key: object) -> None:
        callback = self._callbacks.pop(key, None)  # Atomic: of two racing threads, one gets it.
        if callback is not None:
            notify(callback)


cancel_token_var: ContextVar[CancellationToken | None] = ContextVar("cancel_token", default=None)
"""The token of the run that the current step belongs to; None outside a run."""
