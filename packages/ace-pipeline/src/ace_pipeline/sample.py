"""One sample's progress and its result."""

from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from .cancellation import CancellationToken, cancel_token_var
from .context import StepContext
from .drivers import resolve
from .errors import BranchError, PipelineCancelled, SkipSample, as_failure, notify
from .node import Node


@dataclass
class SampleResult:
    """What became of one sample. While its background steps are under way, `output` and `error` are both None."""

    sample: Any
    output: StepContext | None = None
    error: Exception | None = None
    failed_at: str | None = None
    """The class name of the step that failed, or that a cancelled sample did not reach."""
    cause: BaseException | None = None
    """What lies behind `error`: a branch's first failure, or the exception that `error` was raised from."""
    skipped: bool = False
    context: StepContext | None = None
    """The last context that the sample reached, which has the foreground's work even if a later step fails."""


Handlers = list[tuple[Callable[..., object], StepContext]]


class Cursor:
    """A position in a pipeline: the latest context, the step in hand, and whom to tell of a failure."""

    __slots__ = ("ctx", "handlers", "step_name", "token")

    def __init__(self, ctx: StepContext, token: CancellationToken, handlers: Handlers) -> None:
        self.ctx = ctx
        self.token = token
        self.handlers = handlers
        self.step_name = ""

    def enter(self, node: Node) -> None:
        self.step_name = node.name
        if self.token.is_cancelled:
            raise PipelineCancelled(f"The run was cancelled before {node.name}.")

    def leave(self, node: Node, output: object) -> None:
        if not isinstance(output, StepContext):
            raise TypeError(
                f"{node.name} returned {type(output).__name__}, not a StepContext. Return `ctx` or `ctx.replace(...)`."
            )
        self.ctx = output
        if node.on_failure is not None:
            self.handlers.append((node.on_failure, output))

    def report_failure(self, error: Exception) -> None:
        """Call the `on_failure` of the steps passed so far, the latest first."""
        while self.handlers:
            notify(_on_failure, *self.handlers.pop(), error)


def _on_failure(handler: Callable[..., object], ctx: StepContext, error: Exception) -> None:
    resolve(handler(ctx, error))


class Sample(Cursor):
    """A cursor that belongs to a run, with context variables of its own."""

    __slots__ = ("queued", "result", "variables")

    def __init__(self, ctx: StepContext, token: CancellationToken) -> None:
        super().__init__(ctx, token, [])
        self.result = SampleResult(ctx.sample)
        self.queued = False
        self.variables = copy_context()
        self.variables.run(cancel_token_var.set, token)

    def settle(self, raised: BaseException | None) -> None:
        """Fill in the result, given what ended the sample early, if anything did."""
        result = self.result
        result.context = self.ctx
        if raised is None or isinstance(raised, SkipSample):
            result.skipped = raised is not None
            result.output = self.ctx
            return
        error = as_failure(raised)
        try:
            if self.handlers:
                self.variables.copy().run(self.report_failure, error)
        finally:
            result.failed_at = self.step_name
            result.cause = next(iter(error.failures), None) if isinstance(error, BranchError) else error.__cause__
            result.error = error
