"""OpenAI's Responses API."""

import json
import time
from collections.abc import Iterator

from ace.testing.formats import descriptions, new_id, pieces, schemas, text_of
from ace.testing.openai_chat import error as error
from ace.testing.wire import Json, Message, Reply, Request, ToolCall


def parse(body: Json) -> Request:
    system = [body["instructions"]] if body.get("instructions") else []
    messages: list[Message] = []
    given = body.get("input") or []
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in items:
        if item.get("type") == "function_call":
            turn = messages.pop() if messages and messages[-1].role == "assistant" else Message("assistant")
            call = ToolCall.parse(item["name"], item.get("arguments"))
            messages.append(Message("assistant", turn.text, (*turn.tool_calls, call)))
        elif item.get("type") == "function_call_output":
            messages.append(Message("tool", text_of(item["output"])))
        elif item.get("role") in ("system", "developer"):
            system.append(text_of(item.get("content")))
        elif "role" in item:
            messages.append(Message(item["role"], text_of(item.get("content"))))
    tools = body.get("tools") or ()
    return Request(
        "responses",
        body.get("model", ""),
        "\n\n".join(system),
        messages,
        schemas(tools, "parameters"),
        ((body.get("text") or {}).get("format") or {}).get("schema"),
        tool_descriptions=descriptions(tools),
    )


def render(request: Request, reply: Reply) -> Json:
    status = "incomplete" if reply.cut_off else "completed"
    output: list[Json] = []
    if reply.text or not reply.tool_calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content})
    for call in reply.tool_calls:
        ids = {"id": new_id("fc_"), "call_id": new_id("call_")}
        output.append({"type": "function_call", **ids, "name": call.name, "arguments": call.arguments_json})
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": [{**item, "status": status} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": request.input_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": request.input_tokens + reply.output_tokens,
        },
    }


def stream(request: Request, reply: Reply) -> Iterator[str]:
    for number, (name, fields) in enumerate(_events(render(request, reply))):
        data = {"type": f"response.{name}", "sequence_number": number, **fields}
        yield f"event: response.{name}\ndata: {json.dumps(data)}\n\n"


def _events(whole: Json) -> Iterator[tuple[str, Json]]:
    started: Json = {**whole, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        if item["type"] == "message":
            [part], at["content_index"] = item["content"], 0
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            for text in pieces(part["text"]):
                yield "output_text.delta", {**at, "delta": text, "logprobs": []}
            yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**at, "part": part}
        else:
            for text in pieces(item["arguments"]):
                yield "function_call_arguments.delta", {**at, "delta": text}
            yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}
