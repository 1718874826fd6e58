"""Which run a trace is, and what a skill remembers of the runs that taught it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter

IDENTITY_KEYS = ("ace.trace_identity", "trace_identity")
# The texts of an occurrence that quote its run.
QUOTES = ("display_name", "sample_question", "error_identification", "learning_text")


def key_of(*texts: str) -> str:
    """A short name for texts, whatever their spacing and letter case."""
    plain = [" ".join(text.casefold().split()) for text in texts]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]


def skill_uid(*texts: str) -> str:
    return key_of(*texts)[:12]


def implied_uids(skills: Sequence[tuple[str, str, str | None]]) -> list[str]:
    """Uids for skills that have none, from each one's time of creation, issue and insight. Any book gives the same.

    The time has always travelled with a skill and survives edits. The words count too where it may not be unique.
    """
    times = Counter(created_at for created_at, _, _ in skills)
    uids, seen = [], Counter[str]()
    for created_at, issue, insight in skills:
        is_unique = times[created_at] == 1 and re.search(r"\.\d*[1-9]", created_at)
        uid = skill_uid(created_at) if is_unique else skill_uid(created_at, issue, insight or "")
        uids.append(skill_uid(uid, str(seen[uid])) if seen[uid] else uid)
        seen[uid] += 1
    return uids


@dataclass(frozen=True)
class TraceIdentity:
    """A run's name. Give one under `ace.trace_identity` in a trace dict or in a context's metadata."""

    source_system: str
    trace_id: str
    display_name: str | None = None
    trace_uid: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "trace_uid", self.uid)

    @property
    def uid(self) -> str:
        return self.trace_uid or f"{self.source_system}:{self.trace_id}"


@dataclass(frozen=True)
class TraceReference:
    """The place in a run that an occurrence rests on."""

    step_indices: tuple[int, ...] = ()
    action_types: tuple[str, ...] = ()
    text_excerpt: str | None = None
    excerpt_location: str | None = None
    message_indices: tuple[int, ...] = ()
    span_ids: tuple[str, ...] = ()
    json_path: str | None = None

    def __post_init__(self) -> None:
        vars(self).update({name: tuple(value) for name, value in vars(self).items() if isinstance(value, list)})

    def to_dict(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items() if value}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> "TraceReference":
        from pydantic import ValidationError

        given = {name: value for name, value in payload.items() if value} if isinstance(payload, Mapping) else payload
        try:
            return _adapter().validate_python(given)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, ['trace_refs', *problem['loc']]))}: {problem['msg']}") from None


@cache
def _adapter() -> "TypeAdapter[TraceReference]":
    from pydantic import TypeAdapter

    return TypeAdapter(TraceReference)


@dataclass(frozen=True)
class InsightSource:
    """One occurrence: a run that added, changed, repeated or tagged a skill.

    `basis` is that of its lesson. Trials of one task share a `task_key`, and one user's turns in a conversation a
    `conversation_key`. Either kind counts once.
    """

    trace_uid: str
    source_system: str
    trace_id: str
    display_name: str | None = None
    relation: str | None = None
    sample_question: str | None = None
    epoch: int | None = None
    operation_type: str | None = None
    error_identification: str | None = None
    learning_text: str | None = None
    trace_refs: tuple[TraceReference, ...] = ()
    basis: str | None = None
    task_key: str | None = None
    conversation_key: str | None = None

    def __post_init__(self) -> None:
        given = (ref if isinstance(ref, TraceReference) else TraceReference.from_dict(ref) for ref in self.trace_refs)
        object.__setattr__(self, "trace_refs", tuple(ref for ref in given if ref.to_dict()))

    def with_quotes(self, edit: Callable[[str], str]) -> "InsightSource":
        """A copy in which each text that quotes the run has been through `edit`."""
        texts: dict[str, Any] = {name: edit(text) for name in QUOTES if isinstance(text := getattr(self, name), str)}
        places = [replace(ref, text_excerpt=ref.text_excerpt and edit(ref.text_excerpt)) for ref in self.trace_refs]
        return replace(self, **texts, trace_refs=tuple(places))

    def to_dict(self) -> dict[str, Any]:
        values = {**vars(self), "trace_refs": [ref.to_dict() for ref in self.trace_refs] or None}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> "InsightSource":
        """Sources from before traces had ids get the system `legacy`, and their sample id or a hash as id."""
        known = {field.name: payload[field.name] for field in fields(cls) if payload.get(field.name) not in (None, "")}
        system, _, trace_id = str(known.get("trace_uid", "")).partition(":")
        digest = hashlib.sha256(json.dumps(payload, sort_keys=True, default=str).encode()).hexdigest()[:16]
        known["source_system"] = str(known.get("source_system") or system or "legacy")
        known["trace_id"] = str(known.get("trace_id") or trace_id or payload.get("sample_id") or digest)
        known["trace_uid"] = str(known.get("trace_uid") or f"{known['source_system']}:{known['trace_id']}")
        return cls(**known)
