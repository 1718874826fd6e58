"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from ace.testing.formats import descriptions, new_id, pieces, schemas, text_of
from ace.testing.wire import Json, Message, Reply, Request, ToolCall

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def parse(body: Json) -> Request:
    system, messages = [text_of(body.get("system"))], []
    for message in body["messages"]:
        content = message["content"]
        if message["role"] == "system":
            system.append(text_of(content))
            continue
        blocks = [] if isinstance(content, str) else content
        results = [Message("tool", text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
        calls = tuple(ToolCall.parse(b["name"], b["input"]) for b in blocks if b["type"] == "tool_use")
        messages += results
        if (text := text_of(content)) or not results:
            messages.append(Message(message["role"], text, calls))
    tools = body.get("tools") or ()
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
    return Request(
        "anthropic",
        body.get("model", ""),
        "\n\n".join(filter(None, system)),
        messages,
        schemas(tools, "input_schema"),
        output_format.get("schema"),
        tool_descriptions=descriptions(tools),
    )


def render(request: Request, reply: Reply) -> Json:
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    for call in reply.tool_calls:
        # Outside a stream, this API has no way to carry arguments that are not an object.
        arguments = ToolCall.parse(call.name, call.arguments).arguments
        block = {"name": call.name, "input": arguments if isinstance(arguments, dict) else {}}
        content.append({"type": "tool_use", "id": new_id("toolu_"), **block})
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.tool_calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": request.input_tokens, "output_tokens": reply.output_tokens},
    }


def stream(request: Request, reply: Reply) -> Iterator[str]:
    def event(name: str, **fields: object) -> str:
        return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"

    whole, calls = render(request, reply), iter(reply.tool_calls)
    usage = {"input_tokens": request.input_tokens, "output_tokens": 0}
    yield event("message_start", message={**whole, "content": [], "stop_reason": None, "usage": usage})
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in pieces(reply.text)]
        else:
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in pieces(next(calls).arguments_json)]
        yield event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=stop, usage=whole["usage"])
    yield event("message_stop")


def error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
