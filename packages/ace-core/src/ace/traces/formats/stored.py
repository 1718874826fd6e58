"""A `Trace` as it is stored."""

from dataclasses import fields
from types import UnionType
from typing import Any, get_args

from ace.traces.model import (
    COMMENTS,
    CONVERSATION,
    PREVIOUS_TURN,
    SCORER,
    SCORES,
    STORED,
    USER,
    USER_FEEDBACK,
    USERS_COMMENT,
    Event,
    Other,
    Rank,
    Speaker,
    Trace,
)
from ace.traces.plain import Json, as_text

_EVENTS = {kind.__name__: kind for kind in get_args(Event)}


def stored_trace(data: Json) -> Trace | None:
    """None for any other JSON, and for a stored trace that was damaged, which can still be read as JSON."""
    if not isinstance(data, dict) or data.get(STORED) != 1:
        return None
    given: dict[str, Any] = dict(data)
    try:
        given["events"] = events_from(given.get("events", ()))
        given["previous_turn"] = events_from(given.get(PREVIOUS_TURN, ()))
        given |= {name: given[key] for name, key in (("conversation", CONVERSATION), ("user", USER)) if key in given}
        if said := given.get(USER_FEEDBACK):
            given["events"] += (Other(USER_FEEDBACK, as_text(said), "user", rank=Rank.ESSENTIAL),)
        given |= _judged(given)
        given["skill_ids"] = tuple(map(as_text, given.get("skill_ids", ())))
        # Feedback, `--outcome` and the like add their fields to a stored trace as they do to any other.
        given |= {name: as_text(given[name]) for name in ("feedback", "ground_truth") if given.get(name) is not None}
        trace: Trace = _built(Trace, given | {"identity": None})
    except (ValueError, KeyError, TypeError):
        return None
    return trace


def _judged(stored: dict[str, Any]) -> dict[str, Any]:
    """The events and feedback of a run, with its scores and comments."""
    comments = {by: "\n".join(map(as_text, said)) for by, said in dict(stored.get(COMMENTS, {})).items()}
    scores = ", ".join(
        f"{name} = {as_text(value)}" for each in stored.get(SCORES, ()) for name, value in dict(each).items()
    )
    shown: list[tuple[str, str | None, Speaker]] = [
        (SCORES, scores, "host"),
        (USERS_COMMENT, comments.get("user"), "user"),
        (SCORER, comments.get("model"), "tool"),
    ]
    events = (Other(label, text, speaker, rank=Rank.ESSENTIAL) for label, text, speaker in shown if text)
    feedback = "\n".join(filter(None, [comments.get("owner"), as_text(stored.get("feedback"))]))
    return {"events": (*stored["events"], *events)} | ({"feedback": feedback} if feedback else {})


def events_from(stored: Any) -> tuple[Event, ...]:
    """Raises `ValueError`, `KeyError` or `TypeError` for anything but stored events."""
    return tuple(map(_event, stored))


def _event(stored: dict[str, Any]) -> Any:
    event = _built(_EVENTS[stored["kind"]], stored | {"rank": Rank(stored["rank"]) if "rank" in stored else None})
    if event.speaker not in get_args(Speaker):
        raise ValueError(event.speaker)
    return event


def _built(kind: type, given: dict[str, Any]) -> Any:
    known = [field for field in fields(kind) if field.init and field.compare and field.name in given]
    for field in known:
        if isinstance(field.type, type | UnionType) and not isinstance(given[field.name], field.type):
            raise TypeError(field.name)
    return kind(**{field.name: given[field.name] for field in known})
