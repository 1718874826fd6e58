"""Fork and join."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .composite import Composite, read_step
from .contracts import refuse_boundaries
from .merge import MergeStrategy, merge_outputs
from .protocols import ContextT, StepProtocol


class Branch(Composite[ContextT]):
    """A step that gives one context to several pipelines or steps at the same time, and merges their outputs.

    `merge` is a `MergeStrategy`, or a function from the list of outputs to one context.
    """

    def __init__(
        self,
        *pipelines: StepProtocol[ContextT],
        merge: MergeStrategy | Callable[[list[Any]], ContextT] = MergeStrategy.RAISE_ON_CONFLICT,
    ) -> None:
        if not pipelines:
            raise ValueError("A Branch needs at least one child pipeline.")
        self.pipelines = pipelines
        self._nodes = tuple(map(read_step, pipelines))
        refuse_boundaries(self._nodes)
        self.requires = frozenset[str]().union(*(node.requires for node in self._nodes))
        self.provides = frozenset[str]().union(*(node.provides for node in self._nodes))
        if callable(merge):
            self._merge = lambda _, outputs: merge(list(outputs))
        else:
            self._merge = partial(merge_outputs, MergeStrategy(merge))
