import gzip
import json
from pathlib import Path

from ace.traces import ReadProblem, prepare, read_traces, render

SAMPLES = Path(__file__).parent / "samples"


def sample(name):
    return SAMPLES / name if (SAMPLES / name).is_dir() else SAMPLES / f"{name}.gz"


def text_of(name):
    return gzip.decompress(sample(name).read_bytes()).decode()


def rows_of(name):
    return [json.loads(line) for line in text_of(name).splitlines()]


def saved(rows, name="spans.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def read(*paths):
    items = list(read_traces(paths, recursive=True))
    assert not [item for item in items if isinstance(item, ReadProblem)]
    return [prepare(item) for item in items]


def shown(*paths):
    return [render(trace.body) for trace in read(*paths)]


def span(number, attributes, parent=None, *, trace=1, error=None, name="span", minute=0):
    """A span of OTLP/JSON, which starts `number` seconds into its minute."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{trace:08x}{number:08x}",
        **({"parentSpanId": f"{trace:08x}{parent:08x}"} if parent else {}),
        "name": name,
        "startTimeUnixNano": str((1_800_000_000 + 60 * minute + number) * 10**9),
        "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()],
        "status": {} if error is None else {"code": 2, "message": error},
    }


def observed(kind, given=None, made=None, **more):
    """The attributes of a span of Langfuse's SDK, which leaves payloads in their own shape."""
    fields = {"type": kind, "input": given, "output": made}
    return {f"langfuse.observation.{key}": value for key, value in fields.items() if value is not None} | more


def batch(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "app"}, "spans": list(spans)}]}]}


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
