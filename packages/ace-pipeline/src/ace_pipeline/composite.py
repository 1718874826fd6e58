"""What `Pipeline` and `Branch` share: each is a step made of steps."""

from inspect import iscoroutinefunction, isfunction
from typing import Any, Generic, cast

from .cancellation import CancellationToken, cancel_token_var
from .contracts import declared_limit, declared_names
from .drivers import BLOCKING, complete
from .errors import PipelineConfigError, SkipSample, as_failure
from .node import Merge, Node
from .protocols import ContextT, StepProtocol
from .sample import Cursor
from .walk import descend


class Composite(Generic[ContextT]):
    requires: frozenset[str]
    provides: frozenset[str]
    _nodes: tuple[Node, ...] = ()
    _merge: Merge | None = None

    def __call__(self, ctx: ContextT) -> ContextT:
        """Run every step now, with no hooks and no background split. A step's exception is raised."""
        cursor = Cursor(ctx, cancel_token_var.get() or CancellationToken(), [])
        try:
            return cast(ContextT, complete(descend(self._nodes, self._merge, cursor, BLOCKING)))
        except SkipSample:
            raise
        except BaseException as error:
            cursor.report_failure(as_failure(error))
            raise


def read_step(step: StepProtocol[Any]) -> Node:
    """Check a step, and take down what it declares."""
    if isinstance(step, type):
        raise PipelineConfigError(f"{step.__name__} is a class. Give the pipeline an instance: {step.__name__}().")
    name = step.__name__ if isfunction(step) else type(step).__name__
    if not callable(step):
        raise PipelineConfigError(f"{name} is not a step: it has no __call__(ctx).")
    max_batch = declared_limit(step, name, "max_batch")
    call_batch = getattr(step, "call_batch", None) if hasattr(step, "max_batch") else None
    if max_batch > 1 and call_batch is None:
        raise PipelineConfigError(f"{name} sets max_batch but has no call_batch(contexts). Add it, or drop max_batch.")
    # A subclass with a __call__ of its own is a step like any other.
    nested = step if isinstance(step, Composite) and type(step).__call__ is Composite.__call__ else None
    return Node(
        name=name,
        call=step,
        is_async=iscoroutinefunction(step) or iscoroutinefunction(type(step).__call__),
        requires=declared_names(step, name, "requires"),
        provides=declared_names(step, name, "provides"),
        is_boundary=bool(getattr(step, "async_boundary", False)),
        max_workers=declared_limit(step, name, "max_workers"),
        max_batch=max_batch,
        call_batch=call_batch,
        on_failure=getattr(step, "on_failure", None),
        children=None if nested is None else nested._nodes,
        merge=None if nested is None else nested._merge,
    )
