"""Lets `ace learn` recognise Claude Code's transcripts."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ace.traces import ReadProblem
from ace_claude.installation import ABANDONED_SECONDS
from ace_claude.transcript import is_transcript, read_turns

_SUBAGENT_NOTES = re.compile(r"agent-[\w-]+\.meta\.json")


def read_transcript(path: Path, head: bytes) -> Iterable[object] | None:
    """The files in a session's own folder give no traces: they are learned with the turn that they belong to."""
    is_output = path.parent.name == "tool-results" and Path(f"{path.parent.parent}.jsonl").exists()
    if is_output or (path.parent.name == "subagents" and _SUBAGENT_NOTES.fullmatch(path.name)):
        return ()
    return traces_of(path) if is_transcript(path) else None


def traces_of(path: Path) -> Iterator[object]:
    """A trace for each turn that may teach something. One that Claude is still working on is left for later."""
    is_abandoned = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
    for turn in read_turns(path):
        if isinstance(turn, ReadProblem):
            yield turn
        elif (turn.next_message is not None or turn.is_over or is_abandoned) and turn.has_lesson():
            yield turn.to_trace()
