"""What steps and observers look like."""

from collections.abc import Awaitable, Callable, Set
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from .context import StepContext

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # Type checkers ship it; `default` needs Python 3.13 at run time.

    ContextT = TypeVar("ContextT", bound=StepContext, default=Any)
else:
    from typing import TypeVar

    ContextT = TypeVar("ContextT", bound=StepContext)


@runtime_checkable
class StepProtocol(Protocol[ContextT]):
    """A sync or async callable from context to context that names what it reads and writes.

    A step may also have `async_boundary`, `max_workers`, `max_batch` with `call_batch(contexts)`,
    and `on_failure(ctx, error)`.
    """

    if TYPE_CHECKING:  # Read-only, so that any kind of set will do, on the class or on the instance.

        @property
        def requires(self) -> Set[str]: ...

        @property
        def provides(self) -> Set[str]: ...

    else:  # A real property would stop a subclass from assigning to it.
        requires: Set[str]
        provides: Set[str]

    def __call__(self, ctx: ContextT, /) -> ContextT | Awaitable[ContextT]: ...


@runtime_checkable
class PipelineHook(Protocol):
    """Observes a pipeline's foreground steps. Its exceptions are logged and ignored."""

    def before_step(self, step_name: str, ctx: Any, /) -> None: ...

    def after_step(self, step_name: str, ctx: Any, /) -> None: ...


StepScope = Callable[[str, StepContext], AbstractContextManager[object]]

step_scope_var: ContextVar[StepScope | None] = ContextVar("step_scope", default=None)
"""When set, every step call runs inside `scope(step_name, ctx)`. This is where a tracer opens its spans."""
