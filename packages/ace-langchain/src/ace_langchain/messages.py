"""Reading LangChain's many forms of input and output, and adding skills to messages."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue

from ace.traces import to_plain

TASK_KEYS = ("input", "question", "query", "task", "prompt")
_ANSWER_KEYS = ("structured_response", "output", "answer", "result")
_SKILLS_ID = "ace-skills"


def field_of(value: object, name: str) -> Any:
    """A graph's state can be a dict, a dataclass or a Pydantic model."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def as_messages(value: object) -> list[BaseMessage]:
    """Empty if `value` is no conversation."""
    if isinstance(value, PromptValue):
        return value.to_messages()
    if isinstance(value, BaseMessage):
        return [value]
    try:
        return convert_to_messages(value) if isinstance(value, list | tuple) else []
    except (ValueError, TypeError, NotImplementedError, KeyError):
        return []


def conversation_in(value: object) -> list[BaseMessage]:
    """`value` as messages, or else its `messages`."""
    if messages := as_messages(value):
        return messages
    held = field_of(value, "messages")
    return as_messages(held if held is None or isinstance(held, list) else [held])


def is_human(message: BaseMessage) -> bool:
    return message.type == "human" or getattr(message, "role", None) == "user"


def task_of(given: object) -> str:
    named = (field_of(given, key) for key in TASK_KEYS) if isinstance(given, Mapping) else ()
    said = (str(message.text) for message in reversed(conversation_in(given)) if is_human(message))
    return next((text for text in (*named, *said) if isinstance(text, str) and text), "") or as_text(given)


def answer_of(output: object) -> str:
    named = (output.get(key) for key in _ANSWER_KEYS) if isinstance(output, Mapping) else ()
    if (answer := next((value for value in named if value is not None), None)) is not None:
        return as_text(answer)
    messages = as_messages(field_of(output, "messages"))
    return as_text(messages[-1] if messages else output)


def as_text(value: object) -> str:
    if isinstance(value, BaseMessage):
        return str(value.text)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(to_plain(value), ensure_ascii=False)


def as_chat(message: BaseMessage) -> dict[str, Any]:
    """What a message says, without the provider's bookkeeping."""
    role = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}.get(message.type, message.type)
    chat: dict[str, Any] = {"role": getattr(message, "role", role), "content": message.content}
    if isinstance(message, AIMessage) and (calls := [*message.tool_calls, *message.invalid_tool_calls]):
        chat["tool_calls"] = calls
    if isinstance(message, ToolMessage):
        chat |= {"name": message.name, "tool_call_id": message.tool_call_id, "status": message.status}
    return chat


def extended(system: SystemMessage | None, skills: str) -> SystemMessage:
    """A copy with the skills last, so that the provider's cache of what comes before still holds."""
    if system is None:
        return SystemMessage(str(skills))
    text, old = f"\n\n{skills}", system.content
    content = old + text if isinstance(old, str) else [*old, {"type": "text", "text": text}]
    return system.model_copy(update={"content": content})


def for_model(messages: Sequence[BaseMessage], skills: str) -> list[BaseMessage]:
    """Skills join the leading system message, since some chat templates allow only one."""
    if any(skills in message.text for message in messages if isinstance(message, SystemMessage)):
        return list(messages)  # some providers convert a request twice
    count = _leading_system_messages(messages)
    system = messages[count - 1] if count else None
    assert isinstance(system, SystemMessage | None)
    return [*messages[: max(count - 1, 0)], extended(system, skills), *messages[count:]]


def for_code(messages: Sequence[Any], skills: str) -> list[Any]:
    """Skills as a message of their own, in the form of the others, which `without_skills` can take out again."""
    added: object = SystemMessage(str(skills), id=_SKILLS_ID)
    if messages and isinstance(messages[0], dict):
        added = {"role": "system", "content": str(skills)}
    elif messages and isinstance(messages[0], tuple | list):
        added = ("system", str(skills))
    count = _leading_system_messages(as_messages(messages))
    return [*messages[:count], added, *messages[count:]]


def without_skills(value: Any, skills: str) -> Any:
    """Undo `for_code` in an output that hands the messages back. Any other output is returned as it is."""
    if isinstance(value, dict) and isinstance(held := value.get("messages"), list):
        kept = without_skills(held, skills)
        return value if kept is held else type(value)({**value, "messages": kept})
    if isinstance(value, list):
        kept = [item for item in value if not _is_added(item, skills)]
        return value if len(kept) == len(value) else kept
    return value


def _is_added(item: object, skills: str) -> bool:
    content = item[-1] if isinstance(item, tuple) and item else field_of(item, "content")
    return isinstance(content, str) and content == skills


def _leading_system_messages(messages: Sequence[BaseMessage]) -> int:
    return next((i for i, message in enumerate(messages) if not isinstance(message, SystemMessage)), len(messages))
