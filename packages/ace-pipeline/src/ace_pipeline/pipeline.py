"""Steps in sequence, and the ways to run them."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import Any, Self

from .background import Background
from .branch import Branch
from .cancellation import CancellationToken
from .composite import Composite, read_step
from .contracts import foreground_length, outside_inputs
from .errors import PipelineConfigError
from .merge import MergeStrategy
from .protocols import ContextT, PipelineHook, StepProtocol
from .run import Run, drive
from .sample import SampleResult


class Pipeline(Composite[ContextT]):
    """Steps that run one after another on each sample. A pipeline is itself a step, and safe to run from many threads.

    Raises:
        PipelineOrderError: A step requires a name that a later step provides.
        PipelineConfigError: A step or hook is malformed, or two steps set `async_boundary`.
    """

    def __init__(
        self, steps: Iterable[StepProtocol[ContextT]] | None = None, hooks: Iterable[PipelineHook] | None = None
    ) -> None:
        self._hooks = tuple(hooks or ())
        for hook in self._hooks:
            if not isinstance(hook, PipelineHook):
                raise PipelineConfigError(f"The hook {type(hook).__name__} needs both before_step and after_step.")
        self._steps: tuple[StepProtocol[ContextT], ...] = ()
        self._background = Background()
        self._extend(tuple(steps or ()))

    @property
    def steps(self) -> tuple[StepProtocol[ContextT], ...]:
        return self._steps

    def then(self, step: StepProtocol[ContextT]) -> Self:
        """Append a step, and return this pipeline. A step that is refused leaves it unchanged."""
        self._extend((step,))
        return self

    def branch(
        self,
        *pipelines: StepProtocol[ContextT],
        merge: MergeStrategy | Callable[[list[Any]], ContextT] = MergeStrategy.RAISE_ON_CONFLICT,
    ) -> Self:
        """Append a `Branch`, and return this pipeline."""
        return self.then(Branch(*pipelines, merge=merge))

    def _extend(self, steps: tuple[StepProtocol[ContextT], ...]) -> None:
        nodes = (*self._nodes, *map(read_step, steps))
        split = foreground_length(nodes)
        self.requires = outside_inputs(nodes)
        self.provides = frozenset[str]().union(*(node.provides for node in nodes))
        self._steps += steps
        self._nodes = nodes
        self._foreground = nodes[:split]
        self._background.grow_to(nodes[split:])

    def run(
        self,
        contexts: Iterable[ContextT],
        workers: int = 1,
        on_sample_done: Callable[[SampleResult], object] | None = None,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """Return a result for each context, in input order, as soon as the foreground steps are done.

        The background fills in its results later: see `wait_for_background`. `on_sample_done` is called
        in this thread as each sample leaves the foreground. Ctrl-C cancels the token and is raised again.
        """
        run = self._new_run(workers, cancel_token, on_sample_done, streaming=False)
        for _ in drive(run, contexts):
            pass
        return run.results

    async def run_async(
        self,
        contexts: Iterable[ContextT] | AsyncIterable[ContextT],
        workers: int = 1,
        on_sample_done: Callable[[SampleResult], object] | None = None,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        """`run`, with async foreground steps on the caller's loop. Cancelling the task cancels the token."""
        from . import run_async

        run = self._new_run(workers, cancel_token, on_sample_done, streaming=False)
        async for _ in run_async.drive(run, contexts):
            pass
        return run.results

    def stream(
        self, contexts: Iterable[ContextT], workers: int = 1, cancel_token: CancellationToken | None = None
    ) -> Generator[SampleResult, None, None]:
        """Yield each result once it is wholly finished, in order of completion, and keep none.

        Closing the iterator or cancelling the token stops the reading of input. After a close, the samples
        in hand still finish.
        """
        return drive(self._new_run(workers, cancel_token, None, streaming=True), contexts)

    def astream(
        self,
        contexts: Iterable[ContextT] | AsyncIterable[ContextT],
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> AsyncGenerator[SampleResult, None]:
        """`stream`, for `async for`."""
        from . import run_async

        return run_async.drive(self._new_run(workers, cancel_token, None, streaming=True), contexts)

    def wait_for_background(self, timeout: float | None = None) -> None:
        """Block until no sample of any run is in the background. Ctrl-C cancels them all.

        Raises:
            TimeoutError: Some remain after `timeout` seconds. They carry on.
        """
        self._background.wait(timeout)

    def background_stats(self) -> dict[str, int]:
        """How many samples are `active` in the background, and how many it has `completed` in all, failed or not."""
        return self._background.stats()

    def _new_run(
        self,
        workers: int,
        token: CancellationToken | None,
        on_sample_done: Callable[[SampleResult], object] | None,
        *,
        streaming: bool,
    ) -> Run:
        return Run(
            nodes=self._foreground,
            hooks=self._hooks,
            background=self._background,
            stages=self._background.stages,
            workers=workers,
            token=token or CancellationToken(),
            streaming=streaming,
            on_sample_done=on_sample_done,
        )
