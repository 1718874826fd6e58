import json
from contextlib import asynccontextmanager

from mcp import Client

from ace.mcp import Settings, build_server

MODEL = "openai:gpt-4o-mini"
FEEDBACK = {"question": "How to make tea?", "answer": "Cold water", "feedback": "LESSON: tea => boil the water"}


def caller(client):
    async def call(name, session_id="s", *, fails=None, **arguments):
        result = await client.call_tool(f"ace.{name}", {"session_id": session_id, **arguments})
        (item,) = result.content
        reply = json.loads(item.text)
        assert (result.is_error, reply.get("code")) == (bool(fails), fails and f"ACE_MCP_{fails}"), reply
        assert reply.keys() == {"code", "message", "details"} if fails else reply["session_id"] == session_id
        return reply

    return call


@asynccontextmanager
async def serving(**settings):
    async with Client(build_server(Settings(**{"default_model": MODEL, **settings}))) as client:
        yield caller(client)
