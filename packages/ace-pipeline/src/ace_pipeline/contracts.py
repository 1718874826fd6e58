"""The checks made when a pipeline is built."""

from collections.abc import Iterable, Iterator, Sequence

from .errors import PipelineConfigError, PipelineOrderError
from .node import Node


def declared_names(step: object, name: str, attribute: str) -> frozenset[str]:
    names = getattr(step, attribute, None)
    if isinstance(names, Iterable) and not isinstance(names, str):
        names = tuple(names)
        if all(isinstance(item, str) for item in names):
            return frozenset(names)
    raise PipelineConfigError(
        f"{name}.{attribute} must be a set of names, but it is {'missing' if names is None else repr(names)}. "
        f'Declare `{attribute} = frozenset({{"name"}})`, or `frozenset()` for none.'
    )


def declared_limit(step: object, name: str, attribute: str) -> int:
    limit = getattr(step, attribute, 1)
    if not isinstance(limit, int) or limit < 1:
        raise PipelineConfigError(f"{name}.{attribute} must be a whole number of 1 or more, not {limit!r}.")
    return limit


def outside_inputs(nodes: Sequence[Node]) -> frozenset[str]:
    """The names that must be on the context before the first step.

    Raises:
        PipelineOrderError: A step needs a name that a later step makes.
    """
    needed_by: dict[str, Node] = {}
    provided: set[str] = set()
    for node in nodes:
        # A step that also requires a name only revises it, so that name still comes from outside.
        if too_late := (node.provides - node.requires - provided) & needed_by.keys():
            name = min(too_late)
            early = needed_by[name].name
            raise PipelineOrderError(
                f"{early} requires {name!r}, which is provided by the later step {node.name}. "
                f"Put {node.name} before {early}."
            )
        for name in node.requires - provided:
            needed_by.setdefault(name, node)
        provided |= node.provides
    return frozenset(needed_by)


def foreground_length(nodes: Sequence[Node]) -> int:
    """How many steps come before the async boundary: all of them, if there is none."""
    positions = [position for position, node in enumerate(nodes) if node.is_boundary]
    if len(positions) > 1:
        names = " and ".join(nodes[position].name for position in positions)
        raise PipelineConfigError(
            f"A pipeline has one async boundary at most, but {names} set async_boundary. "
            "Keep it on the first step that should run in the background."
        )
    return positions[0] if positions else len(nodes)


def refuse_boundaries(children: Sequence[Node]) -> None:
    for node in _descendants(children):
        if node.is_boundary:
            raise PipelineConfigError(
                f"{node.name} sets async_boundary inside a Branch, which has to wait for its children. "
                "Put the boundary on a step before or after the Branch."
            )


def _descendants(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _descendants(node.children or ())
