"""Lets `ace learn` recognise OpenClaw's sessions."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from ace.traces import ReadProblem
from ace_openclaw.home import CONFIG, is_debug_log
from ace_openclaw.session_files import INDEX, OnProblem, file_turns, session_id_in, session_keys
from ace_openclaw.session_store import STORE_NAME, stored_sessions, stored_turns
from ace_openclaw.turns import Turn


def read_sessions(path: Path, head: bytes) -> Iterable[object] | None:
    """A trace for each finished turn of the owner's. OpenClaw's other files give none: they can hold credentials."""
    if head.startswith(b"SQLite format 3\0"):
        sessions = stored_sessions(path)
        if sessions or path.name == STORE_NAME:
            return _traces(partial(stored_turns, path, *session) for session in sessions.items())
    elif is_debug_log(path) and path.with_name(f"{path.name.partition('.')[0]}.jsonl").exists():
        return ()
    elif session_id := session_id_in(head, path):
        if session_id in stored_sessions(path.absolute().parent.parent / "agent" / STORE_NAME):
            return _traces([partial(_from_store, path.absolute().parent.parent / "agent" / STORE_NAME, session_id)])
        return _traces([partial(file_turns, path, session_id, session_keys(path.parent).get(session_id, ""))])
    return () if _is_state(path.absolute()) else None


def _from_store(store: Path, session_id: str, on_problem: OnProblem) -> list[Turn]:
    """The file that a migration left behind is out of date, and would take a turn back to an older revision."""
    return stored_turns(store, session_id, stored_sessions(store)[session_id], on_problem)


def _traces(sessions: Iterable[Callable[[OnProblem], list[Turn]]]) -> Iterator[object]:
    for read in sessions:
        problems: list[ReadProblem] = []
        yield from (turn.to_trace() for turn in read(problems.append) if turn.is_over and turn.kind == "owner")
        yield from problems


def _is_state(path: Path) -> bool:
    if path.name == INDEX and any(key.startswith("agent:") for key in session_keys(path.parent).values()):
        return True
    for folder in path.parents:
        is_home = folder.name.startswith(".openclaw") or (folder / CONFIG).is_file()
        if is_home and (folder / "agents").is_dir():
            top = path.relative_to(folder).parts[0]
            return top.startswith(CONFIG) or top == "agents" or _is_private(folder, top)
    return False


def _is_private(home: Path, top: str) -> bool:
    """A state folder can also be a project's, with traces of its own. Under the usual name, only workspaces can."""
    return top == "credentials" or (home.name.startswith(".openclaw") and not top.startswith(("workspace", "ace")))
