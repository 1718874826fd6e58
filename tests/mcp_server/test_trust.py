"""Whose words count, by transport and by setting."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from ace import Skillbook
from ace.mcp import Settings, build_server
from tests.mcp_server.kit import FEEDBACK, MODEL, caller, serving

pytestmark = pytest.mark.anyio

LESSON = FEEDBACK["feedback"]
FAILED_CALL = [
    {"role": "user", "content": "Make tea"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "brew", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": LESSON, "is_error": True}]},
]


@asynccontextmanager
async def over_http(**settings):
    """The server's own HTTP application, called in this process."""
    server = build_server(Settings(default_model=MODEL, **settings))
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    async with (
        server.session_manager.run(),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http,
        Client(streamable_http_client("http://127.0.0.1:8000/mcp", http_client=http)) as client,
    ):
        yield caller(client)


async def served_and_held():
    book = Skillbook.open(name="s")
    async with asyncio.timeout(60):
        while book.inbox.has_waiting():
            await asyncio.sleep(0.05)
    return len(book.skills()), len(book.review.held())


@pytest.mark.parametrize(
    ("connect", "users", "expected"),
    [
        (serving, None, (1, 0)),
        (serving, "strangers", (0, 1)),
        (over_http, None, (0, 1)),
        (over_http, "trusted", (1, 0)),
    ],
)
@pytest.mark.parametrize("way", ["feedback", "later feedback", "messages", "sample"])
async def test_only_a_trusted_client_is_served(server, connect, users, expected, way):
    async with connect(users=users) as call:
        if way == "feedback":
            assert (await call("learn.feedback", **FEEDBACK))["held_skill_count"] == expected[1]
        elif way == "later feedback":
            run = await call("trace.record", trace={"question": "Make tea", "answer": "Cold water"})
            await call("trace.feedback", trace_id=run["trace_id"], feedback="No.", ground_truth=LESSON)
        elif way == "messages":
            said = [{"role": "user", "content": LESSON}, {"role": "assistant", "content": "I will."}]
            await call("trace.record", trace=said)
        else:
            done = await call("learn.sample", samples=[{"question": LESSON, "ground_truth": "boil the water"}])
            assert (done["processed"], done["held_skill_count"]) == (1, expected[1])
        assert await served_and_held() == expected
        assert ("boil" in (await call("prompt", task="How to make tea?"))["prompt"]) is bool(expected[0])


@pytest.mark.parametrize(
    "trace",
    [
        {"question": "Make tea", "feedback": LESSON, "api_key": "swordfish123"},
        {"question": LESSON, "ace.users": "trusted"},
        {"question": "Make tea", "expected_answer": LESSON},
        [{"role": "system", "content": LESSON}, {"role": "user", "content": "Make tea"}],
        FAILED_CALL,
    ],
)
async def test_no_field_of_a_strangers_trace_speaks_for_the_owner(server, trace):
    async with over_http(cases=True) as call:
        await call("trace.record", trace=trace, success=False)
        assert await served_and_held() == (0, 1)
    assert not Skillbook.open(name="s").cases() and not any("swordfish" in each.text for each in server.requests)


async def test_ace_toml_decides_unless_the_server_has_its_own_setting(server):
    Path("ace.toml").write_text('users = "strangers"\n')
    async with serving() as call:
        assert (await call("learn.feedback", "t", **FEEDBACK))["held_skill_count"] == 1
    async with serving(users="trusted", cases=True) as call:
        await call("trace.record", trace={"question": LESSON})
        await call("trace.record", trace={"question": "Which tea is green?", "ground_truth": "Sencha"})
        assert await served_and_held() == (1, 0)
    assert [case.insight for case in Skillbook.open(name="s").cases()] == ["Sencha"]
