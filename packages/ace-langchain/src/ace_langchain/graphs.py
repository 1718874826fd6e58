"""Compiled LangGraph graphs. Imported only when one is wrapped.

Skills stay out of a graph's state, since nodes index, count, trim and forward its messages. A node's model is hidden
in its code, and LangChain has no hook that can change a request, so chat models are reached by a patch of their base.
"""

import functools
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent

from ace import SkillPrompt
from ace_langchain.messages import for_model
from ace_langchain.transcript import Transcript, is_node


class PauseWatcher(GraphCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self._transcript.paused = True


class NodeSkills(BaseCallbackHandler):
    """A callback that gives `skills` to the chat models of its nodes, but not of their tools or retrievers."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = True

    def __init__(self, skills: SkillPrompt) -> None:
        _patch_chat_models()
        self.skills = skills
        self.runs: set[UUID | None] = set()

    def on_chain_start(self, serialized: dict[str, Any], inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if is_node(kwargs.get("tags")) or kwargs.get("parent_run_id") in self.runs:
            self.runs.add(run_id)


@functools.cache
def _patch_chat_models() -> None:
    # Every way to call a chat model goes through this method. Were it to go, a run would warn of undelivered skills.
    if (convert := vars(BaseChatModel).get("_convert_input")) is None:
        return

    @functools.wraps(convert)
    def with_skills(self: BaseChatModel, model_input: LanguageModelInput) -> PromptValue:
        value: PromptValue = convert(self, model_input)
        manager = (var_child_runnable_config.get() or {}).get("callbacks")
        if isinstance(manager, BaseCallbackManager):
            for handler in manager.handlers:
                if isinstance(handler, NodeSkills) and manager.parent_run_id in handler.runs:
                    value = ChatPromptValue.model_construct(messages=for_model(value.to_messages(), handler.skills))
        return value

    BaseChatModel._convert_input = with_skills  # type: ignore[method-assign]
