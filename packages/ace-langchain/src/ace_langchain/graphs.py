"""Compiled LangGraph graphs. Imported only when one is wrapped."""

import copy
import dataclasses
from typing import Any

from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.pregel import Pregel
from langgraph.types import Command

from ace_langchain.messages import field_of, for_code, without_skills
from ace_langchain.proxy import AnyRunnable, Proxy, SkillsOf
from ace_langchain.transcript import Transcript


class PauseWatcher(GraphCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self._transcript.paused = True


def rewired_graph(graph: Pregel[Any, Any, Any, Any], skills: SkillsOf) -> AnyRunnable | None:
    """A copy whose nodes see the skills among `messages`. The state, and so a checkpoint, never holds them."""
    if "messages" not in graph.channels:
        return None
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if name == "__start__":
            continue
        if isinstance(node.bound, Pregel):
            bound = rewired_graph(node.bound, skills) or node.bound
        else:
            bound = Proxy(node.bound, skills, _add, _remove)
        nodes[name] = node.copy({"bound": bound, "subgraphs": [bound] if isinstance(bound, Pregel) else node.subgraphs})
    return graph.copy({"nodes": nodes})


def _add(state: Any, skills: str) -> Any:
    messages = field_of(state, "messages")
    return _with_messages(state, for_code(messages, skills)) if isinstance(messages, list) else state


def _remove(update: Any, skills: str) -> Any:
    if isinstance(update, Command):
        return dataclasses.replace(update, update=_remove(update.update, skills))
    if isinstance(update, list):
        return [_remove(each, skills) for each in update]
    messages = field_of(update, "messages")
    kept = without_skills(messages, skills)
    return update if kept is messages else _with_messages(update, kept)


def _with_messages(state: Any, messages: list[Any]) -> Any:
    if isinstance(state, dict):
        return {**state, "messages": messages}
    state = copy.copy(state)
    object.__setattr__(state, "messages", messages)  # the class may be frozen
    return state
