"""`TraceRecord`: a trace's entry in an inbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sqlalchemy import Row

from ace.identity import InsightSource, TraceIdentity

# "kept": not chosen for learning, though feedback can still queue it. "forgotten": only its id is left.
TraceState = Literal["waiting", "learned", "failed", "kept", "forgotten"]


class Incoming(Protocol):
    """A trace that is already redacted: `ace.traces.prepare` makes one."""

    @property
    def identity(self) -> TraceIdentity: ...
    @property
    def body(self) -> object: ...
    @property
    def digest(self) -> str: ...
    @property
    def skill_ids(self) -> Sequence[str]: ...
    @property
    def task(self) -> str: ...
    @property
    def success(self) -> bool | None: ...
    @property
    def kin(self) -> str | None: ...
    @property
    def user_key(self) -> str | None: ...
    @property
    def trusted(self) -> bool: ...
    @property
    def as_case(self) -> bool: ...
    @property
    def conversation_key(self) -> str | None: ...
    @property
    def spans(self) -> Sequence[tuple[str, str]] | None: ...


@dataclass(frozen=True)
class TraceRecord:
    """A trace's entry in the inbox."""

    identity: TraceIdentity
    digest: str
    revision: int
    state: TraceState
    task: str
    skill_ids: tuple[str, ...]
    success: bool | None
    held_out: bool
    holdout: float
    tokens: int
    error: str | None
    recorded_at: str
    changed_at: str = field(compare=False)
    kin: str | None = None
    user_key: str | None = None
    trusted: bool = False
    as_case: bool = False
    conversation_key: str | None = None
    is_new: bool = field(default=False, compare=False)
    """Whether the call that returned this record is the one that first stored the trace."""

    @property
    def uid(self) -> str:
        return self.identity.uid

    def as_source(self) -> InsightSource:
        """This run, as a skill or a lesson remembers it."""
        identity = self.identity
        return InsightSource(
            identity.uid, identity.source_system, identity.trace_id, identity.display_name, None, self.task or None
        )

    def is_outdated_by(self, digest: str, *, again: bool = False) -> bool:
        """Whether a trace with this id and that content is a new revision. With `again`, the same content is too."""
        return (again or digest != self.digest) and self.state != "forgotten"


def record_from(row: Row[*tuple[Any, ...]]) -> TraceRecord:
    values = row._asdict()
    del values["book"], values["has_body"], values["openings"]
    identity = TraceIdentity(*(values.pop(name) for name in ("source_system", "trace_id", "display_name", "uid")))
    return TraceRecord(identity=identity, **{**values, "skill_ids": tuple(row.skill_ids)})
