"""Which nodes of a compiled graph get the skills. Imported only when a graph is wrapped."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from langgraph.constants import START

from ace import InputError

NodePath: TypeAlias = tuple[str, ...]
"""A node's name, after those of the nodes whose subgraphs it is in."""

# The nodes that `create_agent` and `create_react_agent` put around the one that answers.
_HOOK = re.compile(r".+\.(before|after)_(agent|model)|(pre|post)_model_hook|generate_structured_response")

logger = logging.getLogger("ace")


class Nodes:
    """The nodes that the user named, or else each graph's only node that can answer."""

    def __init__(self, graphs: Sequence[Any], names: Sequence[str] | None) -> None:
        found = [dict(_walk(graph)) for graph in graphs]
        known = {path: graph for nodes in found for path, graph in nodes.items()}
        self._routers = {(path, name) for path, graph in known.items() for name in _routers(graph, path[-1])}
        self._is_sure = names is not None
        if names is None:
            self._chosen = {path for nodes in found for path in _default(nodes)}
            return
        self._chosen = {tuple(name.split(":")) for name in names}
        if unknown := self._chosen - known.keys():
            raise InputError(f"The graph has no node {_listed(sorted(unknown))}. Its nodes are {_listed([*known])}.")

    def includes(self, path: NodePath) -> bool:
        """A node stands for all that is inside it, except an agent's hooks."""
        return any(
            path[:depth] in self._chosen and not any(map(_HOOK.fullmatch, path[depth:]))
            for depth in range(1, len(path) + 1)
        )

    def is_router(self, path: NodePath, name: object) -> bool:
        """Whether `name` is a conditional edge of that node, which LangGraph runs as a part of it."""
        return (path, name) in self._routers

    def note_several_prompts(self, path: NodePath) -> None:
        if not self._is_sure:
            self._is_sure = True
            logger.warning(
                "The node %s calls models with different instructions, and all of them get the skills. Move one that "
                "only guards or routes to a node of its own. Naming the node in `nodes=[...]` ends this warning.",
                _listed([path]),
            )


def _walk(graph: Any, above: NodePath = ()) -> Iterator[tuple[NodePath, Any]]:
    """Each node, with the graph that it is in."""
    for name, node in getattr(graph, "nodes", {}).items():
        if name != START:
            yield (*above, name), graph
            for inner in () if _runs_tools(node) else node.subgraphs:
                yield from _walk(inner, (*above, name))


def _default(nodes: dict[NodePath, Any]) -> list[NodePath]:
    holders = {path[:-1] for path in nodes}
    candidates = [
        path
        for path, graph in nodes.items()
        if not (path in holders or any(map(_HOOK.fullmatch, path)) or _runs_tools(graph.nodes[path[-1]]))
    ]
    if len(candidates) <= 1:
        return candidates
    logger.warning(
        "This graph gets no skills, since any of its nodes may only guard or route. Its runs are still learned from. "
        "Pass `nodes=[...]` with those that answer, out of %s.",
        _listed(candidates),
    )
    return []


def _runs_tools(node: Any) -> bool:
    return hasattr(node.bound, "tools_by_name")


def _routers(graph: Any, node: str) -> list[str]:
    branches = getattr(getattr(graph, "builder", None), "branches", {}).get(node, {})
    return [branch.path.get_name() for branch in branches.values()]


def _listed(paths: Sequence[NodePath]) -> str:
    return ", ".join(repr(":".join(path)) for path in paths)
