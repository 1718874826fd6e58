"""The unit of a rendered trace."""

import enum
from dataclasses import dataclass

from ace.traces.plain import Json, as_text, is_empty


class Rank(enum.IntEnum):
    """What a piece is worth when not everything fits, best first."""

    ESSENTIAL = enum.auto()
    """The task, the outcome, feedback and ground truth."""
    ERROR = enum.auto()
    USER = enum.auto()
    ACTION = enum.auto()
    SPEECH = enum.auto()
    OUTPUT = enum.auto()
    SYSTEM = enum.auto()
    BULK = enum.auto()
    """Configuration, worked examples and bookkeeping."""


@dataclass(slots=True)
class Piece:
    label: str
    text: str
    rank: Rank
    error: bool = False
    in_chat: bool = False


def compact(value: Json) -> str:
    """`value` as text, without its empty fields."""
    return as_text(_pruned(value))


def _pruned(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _pruned(item) for key, item in value.items() if not is_empty(item)}
    return [_pruned(item) for item in value] if isinstance(value, list) else value
