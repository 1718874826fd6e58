"""The loopback server, through the real SDKs, and the scripted model behave alike."""

import asyncio
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput, exceptions

from ace.providers.resolve import resolve_model
from ace.testing.scripted import ScriptedModel
from ace.testing.server import ModelServer
from ace.testing.wire import Message, Reply, Request, ToolCall

MODELS = {"chat": "gpt-4o-mini", "responses": "openai:gpt-4o-mini", "anthropic": "claude-sonnet-4-6"}
LONG = 'héllo "wörld"\n' * 20


class Answer(BaseModel):
    value: int


@pytest.fixture(params=["scripted", *MODELS, *(f"{api} streamed" for api in MODELS)])
def stand_in(request, monkeypatch):
    """A function that runs an agent on a responder, and the server or scripted model that it reaches."""
    api, _, streamed = request.param.partition(" ")

    async def drain(ctx, events):
        async for _ in events:
            pass

    with ModelServer(str) as server, asyncio.Runner() as runner:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        model = ScriptedModel(str) if api == "scripted" else resolve_model(MODELS[api])
        target = model if api == "scripted" else server

        def run(responder, **options):
            target.responder = responder
            agent = Agent(model, model_settings={"max_tokens": 100}, **options)
            result = runner.run(agent.run("the task", event_stream_handler=drain if streamed else None))
            assert all(r.api == api and bool(r.body.get("stream")) == bool(streamed) for r in target.requests)
            return result

        yield run, target


def test_a_conversation_with_tools_reads_the_same_in_every_format(stand_in):
    run, target = stand_in

    def shout(text: str) -> str:
        """Make it loud."""
        return text.upper()

    calls = (ToolCall("shout", {"text": LONG}), ToolCall("shout", {"text": "b"}))
    result = run(
        lambda request: LONG if request.messages[-1].role == "tool" else Reply("First", calls),
        instructions="Be brief.",
        tools=[shout],
    )

    assert result.output == LONG
    last = target.requests[-1]
    assert last.system.endswith("Be brief.")
    assert last.messages == [
        Message("user", "the task"),
        Message("assistant", "First", calls),
        Message("tool", LONG.upper()),
        Message("tool", "B"),
    ]
    assert last.tools["shout"]["required"] == ["text"]
    assert last.tool_descriptions == {"shout": "Make it loud."}
    assert result.usage.input_tokens == target.input_tokens == sum(r.input_tokens for r in target.requests)
    assert result.usage.output_tokens == target.output_tokens > 0
    assert target.request_count == 2


def test_a_native_output_schema_is_seen(stand_in):
    run, target = stand_in
    assert run(lambda _: '{"value": 3}', output_type=NativeOutput(Answer)).output == Answer(value=3)
    assert list(target.requests[0].output_schema["properties"]) == ["value"]


def test_a_cut_off_reply_has_the_length_finish_reason(stand_in):
    run, _ = stand_in
    assert run(lambda _: Reply("half a", cut_off=True)).response.finish_reason == "length"


def test_a_status_is_an_error_of_its_category_and_is_not_retried(stand_in):
    run, target = stand_in
    categories = {
        400: exceptions.ModelRequestRejectedError,
        401: exceptions.ModelAuthenticationError,
        404: exceptions.ModelNotFoundError,
        429: exceptions.ModelRateLimitError,
        500: exceptions.ModelServerError,
        503: exceptions.ModelUnavailableError,
    }
    for status, category in categories.items():
        with pytest.raises(category, match="the cause") as caught:
            run(lambda _, status=status: Reply("the cause", status=status, headers={"Retry-After": "7"}))
        assert (caught.value.status_code, caught.value.retry_after) == (status, 7)
    assert (target.request_count, target.input_tokens) == (len(categories), 0)


def test_input_tokens_count_all_that_is_sent():
    base = {"messages": [Message("user", "a" * 400)]}
    assert Request(**base).input_tokens == 100
    for extra in (
        {"system": "s" * 400},
        {"tools": {"t": {"title": "x" * 400}}},
        {"tools": {"t": {}}, "tool_descriptions": {"t": "x" * 400}},
        {"output_schema": {"title": "x" * 400}},
        {"messages": [Message("assistant", "a" * 400, [ToolCall("t", "x" * 400)])]},
    ):
        assert 200 <= Request(**base | extra).input_tokens < 210


def test_a_list_of_replies_is_played_in_order_and_then_fails():
    agent = Agent(ScriptedModel([Reply(tool_calls=[ToolCall("final_result", "{broken")]), '{"value": 1}']))
    assert asyncio.run(agent.run("go", output_type=Answer)).output.value == 1
    assert agent.model.requests[1].messages[-1].role == "tool"
    with pytest.raises(AssertionError, match="no reply left"):
        asyncio.run(agent.run("again"))


def test_a_scripted_model_without_tools_is_prompted_for_its_output():
    model = ScriptedModel(["nonsense", '{"value": 2}'], tools=False)
    assert asyncio.run(Agent(model, output_type=Answer).run("go")).output.value == 2
    assert model.requests[0].tools == {}
    assert '"value"' in model.requests[0].system
    assert "Invalid JSON" in model.requests[1].text


def test_many_scripted_responders_can_block_at_once():
    barrier = threading.Barrier(48, timeout=30)
    agent = Agent(ScriptedModel(lambda _: str(barrier.wait())))

    async def together():
        return await asyncio.gather(*(agent.run("go") for _ in range(48)))

    assert len({result.output for result in asyncio.run(together())}) == 48


def connect(server):
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)


def post(connection, body='{"messages": []}', path="/v1/chat/completions", **headers):
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def test_requests_past_max_concurrent_get_429():
    entered, release = threading.Event(), threading.Event()

    def hold(request):
        entered.set()
        release.wait(30)
        return "ok"

    with ModelServer(hold, max_concurrent=1) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(post, connect(server))
        entered.wait(30)
        assert post(connect(server))[0] == 429
        release.set()
        assert first.result()[0] == post(connect(server))[0] == 200


def test_one_connection_survives_every_kind_of_refusal():
    with ModelServer(lambda _: "ok", api_key="right", keep_requests=False) as server:
        connection = connect(server)
        assert post(connection, authorization="Bearer wrong")[0] == 401
        first_socket = connection.sock
        assert post(connection, "{")[0] == post(connection, "[]")[0] == 400
        assert post(connection, path="/v1/embeddings")[0] == 404
        assert post(connection, authorization="Bearer right")[0] == 200
        assert post(connection, path="/v1/messages?beta=true", **{"x-api-key": "right"})[0] == 200
        server.responder = lambda _: 1 / 0
        status, body = post(connection, authorization="Bearer right")
        assert status == 500 and "ZeroDivisionError" in body["error"]["message"]
        assert connection.sock is first_socket
        assert (server.requests, server.request_count) == ([], 4)
    with pytest.raises((OSError, http.client.HTTPException)):
        post(connection)


def test_a_client_that_vanishes_leaves_no_noise(capfd):
    entered, gone = threading.Event(), threading.Event()
    threads = []

    def respond(request):
        threads.append(threading.current_thread())
        entered.set()
        gone.wait(30)
        return "x" * 5_000_000

    with ModelServer(respond) as server:
        connection = connect(server)
        connection.request("POST", "/v1/chat/completions", '{"messages": []}')
        entered.wait(30)
        connection.sock.shutdown(socket.SHUT_RDWR)
        connection.close()
        gone.set()
        threads[0].join(30)
    assert capfd.readouterr() == ("", "")
