"""A real LangChain chat model whose provider is a function."""

import json
import uuid
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import StructuredTool, ToolException

from ace.testing import Message, Request

ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "tool": "tool"}


class Model(BaseChatModel):
    respond: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind()

    def _reply(self, messages):
        system = "\n".join(message.text for message in messages if message.type == "system")
        rest = [Message(ROLES[message.type], message.text) for message in messages if message.type != "system"]
        reply = self.respond(Request(system=system, messages=rest, body={"messages": messages}))
        if reply.status != 200:
            raise ConnectionError(reply.text)
        return reply.text, [{"name": c.name, "args": c.arguments, "id": uuid.uuid4().hex} for c in reply.tool_calls]

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        text, calls = self._reply(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        text, calls = self._reply(messages)
        yield ChatGenerationChunk(message=AIMessageChunk(text[:4], tool_calls=calls))
        yield ChatGenerationChunk(message=AIMessageChunk(text[4:]))


def look_up(stage, **options):
    def run(key: str) -> str:
        try:
            return stage.look_up(key)
        except LookupError as error:
            raise ToolException(str(error)) from error

    return StructuredTool.from_function(run, name="look_up", description="Look up.", handle_tool_error=True, **options)


def ask(script):
    return {"messages": [{"role": "user", "content": script.task}]}


def traces(stage):
    """Each recorded run, with its text."""
    stage.learner.wait()
    return [(record, json.dumps(stage.skillbook.inbox.body(record))) for record in stage.records()]
