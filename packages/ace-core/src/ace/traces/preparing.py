"""Making a trace fit to store and to send."""

import dataclasses
import hashlib
import json
import uuid
from collections.abc import Iterable

from ace.errors import TraceError
from ace.identity import IDENTITY_KEYS, TraceIdentity, key_of
from ace.text import clip, printable
from ace.traces.encoded import without_base64
from ace.traces.model import PREVIOUS_TURN, SPANS, USERS, Trace
from ace.traces.parsing import marked, parse, without_marks
from ace.traces.plain import Json, as_text, to_plain
from ace.traces.problems import ReadProblem
from ace.traces.redaction.injected import remove_blocks
from ace.traces.redaction.redaction import Redactor, redact_json
from ace.traces.turns import in_brief


@dataclasses.dataclass(frozen=True)
class PreparedTrace:
    identity: TraceIdentity
    body: Json
    """Plain and redacted, without injected blocks or the identity."""
    digest: str
    """SHA-256 of the content before redaction, whatever the order of its keys."""
    skill_ids: tuple[str, ...]
    task: str
    success: bool | None
    """None unless the trace itself says."""
    kin: str | None = None
    """Shared by the trials of one task, or else by runs with the same right answer."""
    user_key: str | None = None
    trusted: bool = False
    """Its users speak for the owner."""
    as_case: bool = False
    conversation_key: str | None = None
    spans: tuple[tuple[str, str], ...] | None = None
    """Of a run from telemetry, each span's id with its trace's. Such a run is added to, and never replaced."""


@dataclasses.dataclass(frozen=True)
class NamedTrace:
    identity: TraceIdentity
    digest: str
    content: Json = dataclasses.field(repr=False)
    """Not redacted yet."""
    trusted: bool = False
    spans: tuple[tuple[str, str], ...] | None = None

    def redacted(self, redactor: Redactor | None = None, given: Iterable[str] = ()) -> PreparedTrace:
        identity = self.identity
        if identity.display_name:
            name = redact_json(to_plain(identity.display_name), before=str, after=redactor)
            identity = dataclasses.replace(identity, display_name=as_text(name))

        injected: list[str] = []

        def finish(text: str) -> str:
            # Only now: the digest must not change, and a secret is recognised only while it is whole.
            text = without_base64(text)
            return redactor(text) if redactor else text

        body = redact_json(self.content, before=lambda text: remove_blocks(text, injected), after=finish)
        run = parse(body, events=False)
        if run.previous_turn:
            body = marked(body, {PREVIOUS_TURN: in_brief(run.previous_turn)})
        skill_ids = tuple(dict.fromkeys([*given, *run.skill_ids, *injected]))
        # An id that looks like a secret must still tell its owner from others.
        named = parse(self.content, events=False) if run.user or run.conversation else run
        user_key, conversation_key = (key_of(name) if name else None for name in (named.user, named.conversation))
        summary = (task_line(run), run.success, kin_of(run), user_key, self.trusted)
        return PreparedTrace(
            identity, body, self.digest, skill_ids, *summary, conversation_key=conversation_key, spans=self.spans
        )


def kin_of(run: Trace) -> str | None:
    if run.group:
        return run.task_key
    return key_of(run.ground_truth) if run.ground_truth else None


def task_line(run: Trace) -> str:
    return printable(clip(run.task.lstrip(), 300))


def prepare(
    trace: object,
    *,
    identity: TraceIdentity | None = None,
    live: bool = False,
    redactor: Redactor | None = None,
    given: Iterable[str] = (),
) -> PreparedTrace:
    """Copy, name and redact `trace`. `redactor` runs on each string and key after ACE's own rules.

    With no identity given here or in the trace, a `live` run gets a new one and any other is named by its content.
    `given` are the ids of injected skills that the trace itself may not show.

    Raises:
        TraceError: The trace is past a limit, its identity is malformed, or it is a `ReadProblem`.
    """
    return identify(trace, identity=identity, live=live).redacted(redactor, given)


def identify(trace: object, *, identity: TraceIdentity | None = None, live: bool = False) -> NamedTrace:
    """The quick half of `prepare`, which is enough to tell whether a trace is known."""
    if isinstance(trace, ReadProblem):
        raise TraceError(str(trace))
    content, declared = _split_identity(to_plain(trace))
    trusted = isinstance(content, dict) and content.pop(USERS, None) == "trusted"
    names = content.pop(SPANS, None) if isinstance(content, dict) else None
    spans = (
        tuple((as_text(each[0]), as_text(each[-1])) for each in names if isinstance(each, list) and each)
        if isinstance(names, list)
        else None
    )
    # A trace that names its revision is learned again when that changes, and not when its content does.
    revision = content.pop("ace.revision", None) if isinstance(content, dict) and (identity or declared) else None
    versioned = content if revision is None else revision
    if revision is None and (identity or declared):  # naming a known run's conversation does not make it new
        versioned = without_marks(content)[0]
    digest = hashlib.sha256(json.dumps(versioned, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    if identity is None and declared is not None:
        identity = _parse_identity(declared)
    if identity is None:
        identity = TraceIdentity("live", uuid.uuid4().hex) if live else TraceIdentity("import", digest[:24])
    return NamedTrace(identity, digest, content, trusted, spans)


def declared_identity(trace: Json) -> TraceIdentity | None:
    """The identity that a plain trace names for itself."""
    declared = _split_identity(dict(trace))[1] if isinstance(trace, dict) else None
    return None if declared is None else _parse_identity(declared)


def _split_identity(trace: Json) -> tuple[Json, Json]:
    if not isinstance(trace, dict):
        return trace, None
    declared = [trace.pop(key, None) for key in IDENTITY_KEYS]
    metadata = trace.get("metadata")
    if isinstance(metadata, dict) and any(key in metadata for key in IDENTITY_KEYS):
        declared += [metadata.get(key) for key in IDENTITY_KEYS]
        trace["metadata"] = {key: value for key, value in metadata.items() if key not in IDENTITY_KEYS}
    return trace, next((value for value in declared if value is not None), None)


def _parse_identity(declared: Json) -> TraceIdentity:
    fields = declared if isinstance(declared, dict) else {"trace_uid": declared}
    uid = as_text(fields.get("trace_uid"))
    system, _, trace_id = uid.partition(":")
    system, trace_id = as_text(fields.get("source_system")) or system, as_text(fields.get("trace_id")) or trace_id
    if not (system and trace_id):
        raise TraceError(
            "The trace's identity lacks `source_system` or `trace_id`, so it was not taken. Give both, or no identity."
        )
    return TraceIdentity(system, trace_id, as_text(fields.get("display_name")) or None, uid or None)
