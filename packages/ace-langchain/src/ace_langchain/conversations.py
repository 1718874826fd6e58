"""Which conversation a run is a turn of, and whose."""

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from langchain_core.messages import AIMessage, BaseMessage

from ace_langchain.messages import conversation_in, field_of, is_human

_CONVERSATION_KEYS = ("thread_id", "conversation_id", "session_id")
_USER_KEYS = ("user_id", "langgraph_auth_user_id")
_GENERATED_ID = re.compile(r"(lc_)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Ids(TypedDict):
    conversation: str | None
    user: str | None


def ids_in(configs: Sequence[object], context: object, messages: Sequence[BaseMessage]) -> Ids:
    places = [*(field_of(config, part) for config in configs for part in ("configurable", "metadata")), context]

    def named(keys: Sequence[str]) -> str | None:
        values = (field_of(place, key) for key in keys for place in places)
        return next((str(each) for each in values if isinstance(each, str | int | uuid.UUID) and each != ""), None)

    return {"conversation": named(_CONVERSATION_KEYS) or first_request_id(messages), "user": named(_USER_KEYS)}


def first_request_id(messages: Sequence[BaseMessage]) -> str | None:
    """The id of the user's first message, which stays the same while the caller hands the history back.

    Written examples are passed over. LangGraph gives them ids in place, which would make all chats one.
    """
    request = None
    for message in messages:
        if is_human(message):
            request = request or message
        elif request and isinstance(message, AIMessage):
            if _is_from_a_model(message) or (request.id and not _GENERATED_ID.fullmatch(request.id)):
                break
            request = None
    return request.id if request else None


def _is_from_a_model(message: AIMessage) -> bool:
    return bool(message.response_metadata or message.usage_metadata or (message.id or "").startswith("lc_run"))


def with_request_ids(runnable: object, given: Any) -> Any:
    """The input with the ids that a graph is about to give it, since the hold-out's lot is drawn before the run."""
    reducer = getattr(field_of(getattr(runnable, "channels", None), "messages"), "operator", None)
    is_numbered = getattr(reducer, "__module__", "") == "langgraph.graph.message"
    if not (is_numbered and isinstance(given, Mapping) and (messages := conversation_in(given))):
        return given
    if all(message.id for message in filter(is_human, messages)):
        return given
    for message in filter(is_human, messages):
        message.id = message.id or str(uuid.uuid4())  # in place, as `add_messages` does
    return {**given, "messages": messages}
