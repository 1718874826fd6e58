"""OpenClaw's state folder: its agents, their sessions and their settings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ace import DEFAULT_STORE, ConfigError, InputError, TraceError
from ace.sessions import fields_of
from ace_openclaw.messages import Entry
from ace_openclaw.session_files import OnProblem, file_turns, session_id_in, session_keys
from ace_openclaw.session_store import STORE_NAME, stored_sessions, stored_turns
from ace_openclaw.turns import Turn

CONFIG = "openclaw.json"
_HEAD = 64 * 1024


@dataclass(frozen=True)
class Home:
    """One state folder of OpenClaw's."""

    path: Path

    @classmethod
    def find(cls, state_dir: str | os.PathLike[str] | None = None) -> Self:
        """The folder given, else `OPENCLAW_STATE_DIR`, else that of `OPENCLAW_PROFILE`, else `~/.openclaw`."""
        profile = os.getenv("OPENCLAW_PROFILE") or "default"
        usual = "~/.openclaw" if profile == "default" else f"~/.openclaw-{profile}"
        path = _in_users_home(state_dir) if state_dir else _expanded(os.getenv("OPENCLAW_STATE_DIR") or usual)
        return cls(path.absolute())

    @property
    def ace_folder(self) -> Path:
        """ACE's own project folder. It is not the state folder itself, whose `.env` OpenClaw reads."""
        return self.path / "ace"

    @property
    def store(self) -> Path:
        """ACE's store, with one book for each agent, named by the agent's id."""
        return self.ace_folder / DEFAULT_STORE

    def agents(self) -> list[str]:
        if not (found := sorted(path.name for path in self.path.glob("agents/[!.]*") if path.is_dir())):
            raise InputError(
                f"{self.path} has no agents of OpenClaw's. Nothing was read. "
                "Name its state folder with --state-dir or OPENCLAW_STATE_DIR."
            )
        return found

    def session_store(self, agent: str) -> Path:
        return self.path / "agents" / agent / "agent" / STORE_NAME

    def turns(self, agent: str, on_problem: OnProblem) -> Iterator[Turn]:
        """Every finished turn. A session that is both in the store and in a file is read from the store.

        Raises:
            TraceError: The store cannot be opened or, once the others are read, a file. Damaged entries only go to
                `on_problem`.
        """
        store, folder = self.session_store(agent), self.path / "agents" / agent / "sessions"
        seen = stored_sessions(store)
        for session_id, key in seen.items():
            yield from (turn for turn in stored_turns(store, session_id, key, on_problem) if turn.is_over)
        keys, unread = session_keys(folder), []
        for path in sorted(folder.glob("*.jsonl*"), key=lambda path: (len(path.name), path)):  # before its backups
            try:
                with path.open("rb") as file:
                    found = None if is_debug_log(path) else session_id_in(file.read(_HEAD), path)
                if found and found not in seen:
                    seen[found] = keys.get(found, "")
                    yield from (turn for turn in file_turns(path, found, seen[found], on_problem) if turn.is_over)
            except FileNotFoundError:
                continue  # OpenClaw renames a session when it is reset
            except OSError as error:
                unread.append(f"{path}: {error.strerror}")
        if unread:
            others = f" (and {len(unread) - 1:,} more)" if len(unread) > 1 else ""
            raise TraceError(f"Cannot read {unread[0]}{others}. The other sessions were read. Check its permissions.")

    def last_turn(self, agent: str, session_id: str | None, session_key: str, on_problem: OnProblem) -> Turn | None:
        """The last turn, finished or not, of the session with this id or this key."""
        store, folder = self.session_store(agent), self.path / "agents" / agent / "sessions"

        def find(keys: dict[str, str]) -> str | None:
            return next((each for each, key in keys.items() if each == session_id or key == session_key), None)

        turns = []
        if found := find(stored_sessions(store)):
            turns = stored_turns(store, found, session_key, on_problem)
        elif (found := session_id or find(session_keys(folder))) and (folder / f"{found}.jsonl").is_file():
            turns = file_turns(folder / f"{found}.jsonl", found, session_key, on_problem)
        return turns[-1] if turns else None

    def workspace(self, agent: str) -> Path:
        """An agent's workspace.

        The default one goes to a sole agent under `agents.entries`, and to the default agent under `agents.list`.
        """
        listed, root = self._listed, fields_of(self._agents.get("defaults")).get("workspace")
        heir = next((name for name, each in listed.items() if each.get("default")), next(iter(listed), "main"))
        if own := listed.get(agent, {}).get("workspace"):
            named = own
        elif len(fields_of(self._agents.get("entries"))) > 1:
            named = Path(str(root), agent) if root else f"workspace-{agent}"
        elif agent == heir:
            named = root or os.getenv("OPENCLAW_WORKSPACE_DIR") or "workspace"
        else:
            named = f"workspace-{agent}"
        return self.path / _expanded(str(named))

    def setting(self, agent: str, name: str) -> Any:
        """A setting: the agent's own, else the one under `agents.defaults`."""
        return self._listed.get(agent, {}).get(name) or fields_of(self._agents.get("defaults")).get(name)

    @property
    def _listed(self) -> dict[str, Entry]:
        given = self._agents.get("list")
        listed = {str(fields_of(each).get("id")): each for each in given} if isinstance(given, list) else {}
        return {name: fields_of(each) for name, each in (listed | fields_of(self._agents.get("entries"))).items()}

    @cached_property
    def _agents(self) -> Entry:
        """The `agents` part of the configuration. The rest is not kept, as it can hold keys."""
        import json5

        path = _expanded(os.getenv("OPENCLAW_CONFIG_PATH") or self.path / CONFIG)
        try:
            return fields_of(fields_of(json5.loads(path.read_text("utf-8-sig"))).get("agents"))
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise ConfigError(f"{path} is not JSON5 in UTF-8 ({error}). AGENTS.md is unchanged. Mend it.") from error


def _expanded(path: str | os.PathLike[str]) -> Path:
    """A path as OpenClaw reads it: `~` is `OPENCLAW_HOME`, if that is set."""
    home, parts = os.getenv("OPENCLAW_HOME", "").strip(), Path(path).parts
    if parts[:1] == ("~",) and home not in ("", "undefined", "null"):  # OpenClaw takes these words for unset
        return _in_users_home(home).absolute().joinpath(*parts[1:])
    return _in_users_home(path)


def _in_users_home(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises for a slip like ~workspace


def is_debug_log(path: Path) -> bool:
    return ".trajectory." in path.name or ".trajectory-path." in path.name
