"""OpenAI's chat completions."""

import json
import time
from collections.abc import Iterator

from ace.testing.formats import descriptions, new_id, pieces, schemas, text_of
from ace.testing.wire import Json, Message, Reply, Request, ToolCall

_ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def parse(body: Json) -> Request:
    system, messages = [], []
    for message in body["messages"]:
        text = text_of(message.get("content"))
        if message["role"] in ("system", "developer"):
            system.append(text)
            continue
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        calls = tuple(ToolCall.parse(function["name"], function.get("arguments")) for function in functions)
        messages.append(Message(message["role"], text, calls))
    tools = [tool.get("function", {}) for tool in body.get("tools") or ()]
    return Request(
        "chat",
        body.get("model", ""),
        "\n\n".join(system),
        messages,
        schemas(tools, "parameters"),
        (body.get("response_format") or {}).get("json_schema", {}).get("schema"),
        tool_descriptions=descriptions(tools),
    )


def render(request: Request, reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else "")}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": new_id("call_"), "type": "function", "function": {"name": c.name, "arguments": c.arguments_json}}
            for c in reply.tool_calls
        ]
    finish = "length" if reply.cut_off else "tool_calls" if reply.tool_calls else "stop"
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "service_tier": "default",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": request.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": request.input_tokens + reply.output_tokens,
        },
    }


def stream(request: Request, reply: Reply) -> Iterator[str]:
    whole = render(request, reply)
    usage, [choice] = whole.pop("usage"), whole.pop("choices")

    def chunk(**fields: object) -> str:
        return f"data: {json.dumps({**whole, 'object': 'chat.completion.chunk', **fields})}\n\n"

    deltas: list[Json] = [{"role": "assistant", "content": ""}, *({"content": text} for text in pieces(reply.text))]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        parts = [{**call, "function": {**call["function"], "arguments": ""}}]
        parts += [{"function": {"arguments": text}} for text in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    for delta in deltas:
        yield chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    yield chunk(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield chunk(choices=[], usage=usage)
    yield "data: [DONE]\n\n"


def error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": _ERROR_CODES.get(status)}}
