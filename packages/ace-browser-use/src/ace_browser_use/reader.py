"""Lets `ace learn` recognise what `Agent.save_history()` writes."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ace.traces import MAX_TRACE_SIZE, ReadProblem
from ace_browser_use.result import Item, result_of, to_trace
from ace_browser_use.withholding import Withholder

_SIGNS = [
    re.compile(rf'(?<!\\)"{key}"\s*:', re.IGNORECASE)
    for key in ("history", "model_output", "(?:evaluation_previous_goal|interacted_element)")
]
_VALUE_START = re.compile(r"\S")
_NEXT_HISTORY = re.compile(r"\n(?=\{)")
_REQUEST = re.compile(r"<user_request>\s*(.*?)\s*</user_request>", re.DOTALL)
_FOLLOW_UP = "<follow_up_user_request>"
# What a step takes from the browser's side of an item. The rest is large, and is never read.
_STATE = ("url", "interacted_element")


def read_history(path: Path, head: bytes) -> Iterable[object] | None:
    """A trace for each task in a saved history. A file may also hold a list of histories, or one a line."""
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, errors="replace").lstrip()
    is_history = start.startswith(("{", "[")) and all(sign.search(start) for sign in _SIGNS)
    return _read(path, encoding) if is_history else None


def _read(path: Path, encoding: str) -> Iterator[object]:
    with path.open(encoding=encoding, errors="replace") as file:
        text = file.read(MAX_TRACE_SIZE + 1)
    if len(text) > MAX_TRACE_SIZE:
        yield ReadProblem(path, None, f"It has over {MAX_TRACE_SIZE:,} characters. Save one history a file.")
        return
    position = 0
    while start := _VALUE_START.search(text, position):
        try:
            value, position = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            yield ReadProblem(path, error.lineno, f"This history is not valid JSON ({error.msg}). Save it again.")
            following = _NEXT_HISTORY.search(text, start.start())
            position = following.end() if following else len(text)
            continue
        for saved in value if isinstance(value, list) else [value]:
            try:
                yield from _traces(saved)
            except (AttributeError, LookupError, TypeError) as error:
                yield ReadProblem(path, None, f"An entry is not as `Agent.save_history()` writes it ({error!r}).")


def _traces(saved: dict[str, Any]) -> list[dict[str, Any]]:
    items = saved["history"]
    withholder = Withholder(items)
    added = withholder.clean({key: value for key, value in saved.items() if key != "history"})
    traces, run = [], []
    tasks = [_task(item) for item in items]
    task = ""
    for index, item in enumerate(items):
        task = task or tasks[index]
        state = item.get("state") or {}
        read = {"model_output": item["model_output"], "result": item["result"]}
        run.append(withholder.clean(read | {"state": {key: state.get(key) for key in _STATE}}, index))
        # A task that failed has no `done`: the next one just begins.
        is_last = index == len(items) - 1 or (task and tasks[index + 1] not in ("", task))
        if is_last or any(outcome.get("is_done") for outcome in item["result"]):
            traces.append(to_trace(result_of(withholder.clean(task), run)) | added)
            task, run = "", []
    return traces


def _task(item: Item) -> str:
    """The file has the task only in the messages to the model, with each follow-up after it."""
    request = found[1] if (found := _REQUEST.match(item.get("state_message") or "")) else ""
    return request.rpartition(_FOLLOW_UP)[2].removesuffix(_FOLLOW_UP.replace("<", "</")).strip()
