"""A step as the engine sees it, read once when its pipeline is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .context import StepContext

Merge = Callable[[StepContext, Sequence[StepContext]], object]
"""From a branch's input and its children's outputs to the joined context."""


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    call: Callable[..., object]
    is_async: bool
    requires: frozenset[str]
    provides: frozenset[str]
    is_boundary: bool
    max_workers: int
    max_batch: int
    call_batch: Callable[..., object] | None
    on_failure: Callable[..., object] | None
    children: "tuple[Node, ...] | None"
    """The steps of a nested pipeline, or with `merge` the children of a branch."""
    merge: Merge | None
