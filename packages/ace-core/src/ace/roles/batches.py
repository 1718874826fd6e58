"""Telling several runs from one."""

from ace.traces import Json
from ace.traces.describing import TASK_KEYS
from ace.traces.messages import conversations, is_conversation, is_message

_BATCH_KEYS = ("items", "tasks")
_RUN_KEYS = frozenset({"question", "task", "trace", "trajectory", "steps"})
_OWN_RUN_KEYS = _RUN_KEYS | {*TASK_KEYS, "answer", "reasoning", "feedback", "ground_truth", "output"}


def runs_in(trace: Json) -> list[Json]:
    """Each run of a batch, with the batch's other fields under `batch`; or else just `trace`.

    In doubt it is one run: a batch read whole loses little, but a run cut into steps teaches wrong lessons.
    """
    if isinstance(trace, list):
        return trace if trace and all(map(_is_run, trace)) else [trace]
    if not isinstance(trace, dict) or is_message(trace):
        return [trace]
    for key in _BATCH_KEYS:
        items = trace.get(key)
        if not (isinstance(items, list) and items) or is_conversation(items):
            continue
        rest = {name: value for name, value in trace.items() if name != key}
        is_itself_a_run = not _OWN_RUN_KEYS.isdisjoint(rest) or any(conversations(rest))
        if not is_itself_a_run and all(isinstance(item, dict) or is_conversation(item) for item in items):
            runs: list[dict[str, Json]] = [item if isinstance(item, dict) else {"messages": item} for item in items]
            return [{"batch": rest, **run} if rest else run for run in runs]
    return [trace]


def _is_run(item: Json) -> bool:
    """It names its own task or steps, or holds a whole conversation."""
    if isinstance(item, dict) and not _RUN_KEYS.isdisjoint(item):
        return not is_message(item)
    return any(len(conversation) > 1 for conversation in conversations(item, 1))
