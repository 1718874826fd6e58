"""Whose words a client's are. A trusted client speaks for the owner, and all that any other sends is a stranger's."""

from ace.intake import verdict_fields
from ace.traces import parse, prepare, render
from ace.traces.model import USERS


def client_verdict(feedback: str, ground_truth: str | None, *, is_trusted: bool) -> dict[str, object]:
    if is_trusted:
        return {USERS: "trusted", **verdict_fields(feedback, ground_truth or None, None, "owner")}
    return verdict_fields(feedback, ground_truth, None, "user")


def client_run(trace: object, *, is_trusted: bool) -> dict[str, object]:
    """The trace to record. A stranger's is one text, since any field of it could pose as the owner or as a tool."""
    if is_trusted:
        return {**(trace if isinstance(trace, dict) else {"trace": trace}), USERS: "trusted"}
    redacted = prepare(trace)  # now, while the names of its fields still show which hold secrets
    run = parse(redacted.body)
    return {"question": run.task, "user_report": render(run), "skill_ids": list(redacted.skill_ids)}
