"""What a field's name says of it, however it is spelled. Rows, tables, envelopes and wrappers all ask here."""

import enum
import re
from functools import lru_cache

from ace.traces.formats.messages import ANSWER_KEYS, CONTENT_KEYS, ROLES, TASK_KEYS, Fields
from ace.traces.plain import Json
from ace.traces.redaction.secret_names import name_words


class Says(enum.IntEnum):
    REQUEST = enum.auto()
    RESPONSE = enum.auto()
    TEXT = enum.auto()
    SPEAKER = enum.auto()
    ACTION = enum.auto()
    VERDICT = enum.auto()
    REMARK = enum.auto()
    """It explains a verdict, if there is one."""


_WORDS = {
    Says.REQUEST: ("question", *TASK_KEYS, "request", "problem", "q"),
    Says.RESPONSE: (*ANSWER_KEYS, "reply", "completion", "a"),
    Says.TEXT: (*CONTENT_KEYS, "message", "msg", "body", "utterance"),
    Says.SPEAKER: ("role", "sender", "speaker", "author", "from", "source", "actor", "type", "direction", "who"),
    Says.ACTION: ("action", "observation", "tool", "thought"),
    Says.VERDICT: (
        *("feedback", "truth", "expected", "success", "reward", "score", "rating", "stars", "thumbs", "verdict"),
        *("outcome", "correction", "comment", "resolved", "passed", "annotator", "csat", "label"),
    ),
    Says.REMARK: ("reason", "note", "notes", "explanation", "reviewer"),
}
SPEAKERS = {
    **ROLES,
    **dict.fromkeys(("customer", "client", "visitor", "caller", "end_user", "inbound", "incoming"), "user"),
    **dict.fromkeys(("agent", "bot", "chatbot", "llm", "outbound", "outgoing"), "assistant"),
    **dict.fromkeys(("observation", "environment"), "tool"),
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words}
_COLUMNS = frozenset(
    {"feedback", "role", "sender", "speaker", "direction", "content", "message", "messages", "transcript", "action"}
    | {"conversation", "conversation_id", "session_id", "thread_id", "run_id", "trace_id", "ticket_id"}
    | {"span_id", "context.span_id"}
)
_PROSE = re.compile(r"[^\W\d] [^\W\d]|[^\x00-\x7f]")


@lru_cache(maxsize=4096)
def says(name: str) -> Says | None:
    """The last word decides, except that an `expected_answer` is a verdict's and a `tool_input` an action's."""
    words = name_words(name[:80])
    meanings = [_MEANINGS.get(word) for word in words]
    if not words or words[-1] == "id" or (len(words) > 1 and len(words[-1]) == 1):
        return None
    if Says.VERDICT in meanings:
        return Says.VERDICT
    if meanings[0] is Says.ACTION and (meanings[-1] or words[-1] == "name"):
        return Says.ACTION
    return None if words[0] == "system" or meanings[-1] is Says.ACTION else meanings[-1]


def keys_for(meaning: Says, fields: Fields) -> tuple[str, ...]:
    return _keys_by_meaning(tuple(fields)).get(meaning, ()) if len(fields) < 500 else ()


@lru_cache(maxsize=256)
def _keys_by_meaning(keys: tuple[str, ...]) -> dict[Says, tuple[str, ...]]:
    return {meaning: tuple(key for key in keys if says(key) is meaning) for meaning in Says}


def text_for(meaning: Says, fields: Fields) -> str:
    """The first text among the fields with that meaning."""
    for key in keys_for(meaning, fields):
        if isinstance(value := fields[key], str) and value.strip():
            return value
    return ""


@lru_cache(maxsize=4096)
def flagged_role(name: str) -> str | None:
    """Whose message it is if a flag such as `is_bot` or `from_customer` is set."""
    words = name_words(name[:80])
    role = SPEAKERS.get(words[-1]) if len(words) > 1 and words[0] in ("is", "from") else None
    return role if role in ("user", "assistant") else None


def column_name(name: str) -> str:
    """A name in snake case, so that `Ground Truth`, `groundTruth` and `ground-truth` are one."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def is_log_column(name: str) -> bool:
    """Whether a table with this column may hold runs or messages. Any table may have a `text` or a `type`."""
    first, _, rest = name.partition("_")
    if not rest and len(name) > 1 and says(name) in (Says.REQUEST, Says.RESPONSE):
        return True
    is_speech = first in SPEAKERS and "_" not in rest and says(rest) in (Says.REQUEST, Says.RESPONSE, Says.TEXT)
    is_compound = "_" not in rest and says(first) is says(rest) in (Says.TEXT, Says.SPEAKER)  # as `message_body` is
    return is_speech or is_compound or name in _COLUMNS or flagged_role(name) is not None


def has_prose(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _PROSE.search(value) is not None
