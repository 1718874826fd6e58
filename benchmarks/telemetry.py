"""Time and memory of reading an export of OTLP/JSON, at two sizes. The peer reads no telemetry."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

READ = """
import resource, sys, time
from ace.traces import read_traces
start = time.process_time()
runs = sum(isinstance(each, dict) for each in read_traces([sys.argv[1]]))
print(runs, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
SPANS_A_RUN = 4
REQUESTS = ("Where is order {}?", "Please refund order {}, as it came broken.", "Can order {} still be cancelled?")


def spans_of(number, dice):
    """A support agent's run in the GenAI conventions, children first, with a tool that sometimes fails."""
    trace, ids = dice.randbytes(16).hex(), [dice.randbytes(8).hex() for _ in range(SPANS_A_RUN)]
    has_failed, call = dice.random() < 0.2, f"call_{dice.randbytes(12).hex()}"
    result = "The orders service timed out" if has_failed else json.dumps({"order": number, "status": "shipped"})
    parts = [
        {"type": "text", "content": dice.choice(REQUESTS).format(number)},
        {"type": "tool_call", "id": call, "name": "look_up", "arguments": {"order": number}},
        {"type": "tool_call_response", "id": call, "result": result},
        {"type": "text", "content": f"Order {number} has shipped."},
    ]
    messages = [{"role": ("user", "assistant")[at % 2], "parts": [part]} for at, part in enumerate(parts)]
    chats = [
        {
            "operation.name": "chat",
            "input.messages": json.dumps(messages[:at]),
            "output.messages": json.dumps([messages[at]]),
        }
        for at in (1, 3)
    ]
    tool = {"operation.name": "execute_tool", "tool.name": "look_up", "tool.call.id": call, "tool.call.result": result}
    for at, fields in enumerate([chats[0], tool, chats[1], {"operation.name": "invoke_agent"}]):
        fields = {**fields, "conversation.id": f"chat-{number // 3}"}
        yield {
            "traceId": trace,
            "spanId": ids[at],
            "parentSpanId": ids[-1] if at < SPANS_A_RUN - 1 else "",
            "startTimeUnixNano": str((1_800_000_000_000 + number * 100 + (at + 1) % SPANS_A_RUN) * 10**6),
            "attributes": [{"key": f"gen_ai.{key}", "value": {"stringValue": text}} for key, text in fields.items()],
            "status": {"code": 2} if has_failed and at == 1 else {},
        }


def write_export(path, spans):
    """Fifty runs are under way at a time, and a batch has 64 spans, so runs cross lines."""
    dice = random.Random(spans)
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, spans // SPANS_A_RUN, 50):
            runs = [spans_of(number, dice) for number in range(start, start + 50)]
            mixed = [span for step in zip(*runs, strict=True) for span in step]
            for at in range(0, len(mixed), 64):
                print(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": mixed[at : at + 64]}]}]}), file=file)


def measure(peer_python=None, sizes=(100_000, 1_000_000)):
    rows = []
    for spans in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_export(path := Path(folder, "spans.jsonl"), spans)
            runs, seconds, memory = map(float, subprocess.check_output([sys.executable, "-c", READ, path]).split())
        assert runs == spans // SPANS_A_RUN
        rows.append({"case": f"Reading {spans:,} spans", "unit": "s of CPU", "ace": seconds})
        rows.append({"case": f"Reading {spans:,} spans, peak memory", "unit": "MB", "ace": memory})
    return rows
