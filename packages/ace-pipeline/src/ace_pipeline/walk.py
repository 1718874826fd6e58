"""Takes a context through steps. Foreground, background, nested and direct calls all come here."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from .context import StepContext
from .drivers import Driver
from .errors import BranchError, PipelineCancelled, SkipSample, notify
from .node import Merge, Node
from .protocols import PipelineHook, step_scope_var
from .sample import Cursor


async def walk(nodes: Sequence[Node], cursor: Cursor, driver: Driver, hooks: Sequence[PipelineHook] = ()) -> None:
    """Advance `cursor` through `nodes`. When this raises, the cursor is at the step that did."""
    for node in nodes:
        cursor.enter(node)
        for hook in hooks:
            notify(hook.before_step, node.name, cursor.ctx)
        if step_scope_var.get() is None:
            output = await _call(node, cursor, driver)
        else:
            output = await scoped(node, cursor.ctx, partial(_call, node, cursor, driver))
        cursor.leave(node, output)
        for hook in hooks:
            notify(hook.after_step, node.name, cursor.ctx)


async def scoped(node: Node, ctx: StepContext, call: Callable[[], Awaitable[object]]) -> object:
    """Make the call inside the scope of `step_scope_var`, to which a skip looks like the success it is."""
    scope = step_scope_var.get()
    if scope is None:
        return await call()
    skip = None
    with scope(node.name, ctx):
        try:
            return await call()
        except SkipSample as raised:
            skip = raised
    raise skip or RuntimeError(f"{node.name} failed, and the step scope suppressed its exception.")


def _call(node: Node, cursor: Cursor, driver: Driver) -> Awaitable[object]:
    if node.children is None:
        return driver.call(node.call, cursor.ctx, node.is_async)
    return descend(node.children, node.merge, cursor, driver)


async def descend(children: Sequence[Node], merge: Merge | None, cursor: Cursor, driver: Driver) -> object:
    """Run a nested pipeline, or with `merge` a branch, and return its output."""
    if merge is None:
        await walk(children, cursor, driver)
        return cursor.ctx
    forks = [Cursor(cursor.ctx, cursor.token, cursor.handlers) for _ in children]
    endings = await driver.gather(
        [partial(attempt, (child,), fork, driver) for child, fork in zip(children, forks, strict=True)]
    )
    if failures := [ending for ending in endings if ending is not None and not isinstance(ending, SkipSample)]:
        if all(isinstance(failure, PipelineCancelled) for failure in failures):
            raise failures[0]
        raise BranchError(failures) from failures[0]
    for fork, skip in zip(forks, endings, strict=True):
        if skip is not None:
            cursor.ctx = fork.ctx
            raise skip
    return merge(cursor.ctx, [fork.ctx for fork in forks])


async def attempt(
    nodes: Sequence[Node], cursor: Cursor, driver: Driver, hooks: Sequence[PipelineHook] = ()
) -> Exception | None:
    """Walk, and return the exception that ended the walk, if one did."""
    try:
        await walk(nodes, cursor, driver, hooks)
    except Exception as error:  # noqa: BLE001 - a sample's failure is a value
        return error
    return None
