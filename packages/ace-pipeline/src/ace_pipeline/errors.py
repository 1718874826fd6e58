"""The engine's exceptions, and the guard around users' callbacks."""

from collections.abc import Callable, Iterable


class PipelineOrderError(Exception):
    """A step requires a name that only a later step provides."""


class PipelineConfigError(Exception):
    """A step or a pipeline is put together in a way that cannot run."""


class PipelineCancelled(Exception):
    """The sample was stopped before its end. A run puts this in `SampleResult.error` and does not raise it."""


class SkipSample(Exception):
    """Raised by a step to end its sample early and successfully."""


class BranchError(Exception):
    """One or more children of a `Branch` failed. `failures` holds their errors, in the children's order."""

    def __init__(self, failures: Iterable[Exception]) -> None:
        self.failures = list(failures)
        super().__init__(self.failures)

    def __str__(self) -> str:
        causes = "; ".join(f"{type(failure).__name__}: {failure}" for failure in self.failures)
        return f"{len(self.failures)} of the branch's children failed: {causes}"


def as_failure(error: BaseException) -> Exception:
    """The error to record for a sample; an interrupt or an exit counts as a cancellation."""
    if isinstance(error, Exception):
        return error
    cancelled = PipelineCancelled(f"The sample was interrupted by {type(error).__name__}.")
    cancelled.__cause__ = error
    return cancelled


def notify(callback: Callable[..., object], *args: object) -> None:
    """Call an observer, whose failure is logged and changes nothing."""
    try:
        callback(*args)
    except Exception as error:  # noqa: BLE001 - logged
        log_failure(getattr(callback, "__qualname__", "A callback"), error)


def log_failure(what: str, error: BaseException) -> None:
    import logging  # Here, to keep the package's import cheap.

    logging.getLogger("ace_pipeline").error("%s failed; the pipeline carries on.", what, exc_info=error)
