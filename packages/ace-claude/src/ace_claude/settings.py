"""Putting the hooks into Claude Code's settings and taking them out, with everything else kept."""

import copy
import hashlib
import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from ace import ConfigError
from ace.files import write_atomically
from ace_claude.installation import HOOK_MODULE, Installation

EVENTS = ("SessionStart", "SubagentStart", "UserPromptSubmit", "Stop", "StopFailure", "SessionEnd")
_TIMEOUT_SECONDS = 10


class Settings:
    """One settings file. Raises `ConfigError` if it cannot be understood."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text: str | None = None
        try:
            self._text = path.read_bytes().decode() if path.exists() else None
            self._values = json.loads((self._text or "").removeprefix("\ufeff").strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path} is not valid JSON in UTF-8 ({error}). It is unchanged. Fix it first.") from error
        if not _has_known_layout(self._values):
            raise ConfigError(f"{path} is not laid out as Claude Code's settings are. It is unchanged. Fix it first.")
        self._backup = f"{hashlib.sha256(bytes(path)).hexdigest()[:12]}.backup"

    def installation(self) -> Installation | None:
        groups = (group for groups in self._values.get("hooks", {}).values() for group in groups)
        command = next((hook["command"] for group in groups for hook in group["hooks"] if _is_ours(hook)), None)
        with suppress(KeyError, ValueError):  # edited by hand
            return Installation.parse(shlex.split(command)) if command else None
        return None

    def install(self, installation: Installation) -> bool:
        """False if nothing had to change."""
        # Python exits with 2 once it is gone from its place, and that status would block the user's prompts.
        command = f"{shlex.join(installation.command(HOOK_MODULE))} || true"
        hook = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
        hooks = self._values.get("hooks", {})
        if all([h for g in hooks.get(e, []) for h in g["hooks"] if _is_ours(h)] == [hook] for e in EVENTS):
            return False
        values = self._without_hooks()
        for event in EVENTS:
            values.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
        text = self._format(values)
        installation.write(self._backup, json.dumps({"before": self._restored(), "after": text}))
        write_atomically(self.path, text)
        return True

    def uninstall(self) -> bool:
        """Byte for byte as it was, if nothing else has changed the file since. False if the hooks were not there."""
        text = self._restored()
        if text == self._text:
            return False
        if text is None:
            self.path.unlink()
            with suppress(OSError):
                self.path.parent.rmdir()
        else:
            write_atomically(self.path, text)
        if installation := self.installation():
            (installation.folder / self._backup).unlink(missing_ok=True)
        return True

    def _restored(self) -> str | None:
        installation = self.installation()
        backup = json.loads((installation and installation.read(self._backup)) or "{}")
        if backup and backup["after"] == self._text:
            before: str | None = backup["before"]
            return before
        values = self._without_hooks()
        return self._text if values == self._values else self._format(values)

    def _without_hooks(self) -> dict[str, Any]:
        """A group or an event goes only if ACE's hooks were all that it held."""
        values: dict[str, Any] = copy.deepcopy(self._values)
        events = values.get("hooks", {})
        for event, groups in list(events.items()):
            for group in [group for group in groups if any(map(_is_ours, group["hooks"]))]:
                if all(map(_is_ours, group["hooks"])):
                    groups.remove(group)
                else:
                    group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                if not groups:
                    del events[event]
                if not events:
                    del values["hooks"]
        return values

    def _format(self, values: dict[str, Any]) -> str:
        """With the file's own indent and line ends."""
        indent = re.search(r'^[ \t]+(?=")', self._text or "", re.MULTILINE)
        text = json.dumps(values, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        return text.replace("\n", "\r\n") if "\r\n" in (self._text or "") else text


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and f" -m {HOOK_MODULE} " in str(hook.get("command"))


def _has_known_layout(values: object) -> bool:
    events = values.get("hooks", {}) if isinstance(values, dict) else None
    return isinstance(events, dict) and all(
        isinstance(groups, list) and all(isinstance(g, dict) and isinstance(g.get("hooks"), list) for g in groups)
        for groups in events.values()
    )
