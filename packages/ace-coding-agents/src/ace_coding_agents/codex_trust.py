"""Whether the user has let Codex run ACE's hooks. Only they can, so ACE never writes Codex's configuration."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ace.sessions import fields_of
from ace_coding_agents.codex import home


def missing_trust(hooks_file: Path, module: str) -> str | None:
    """Codex keeps a hash of each hook that was trusted. A hook that has changed since is not noticed here."""
    config = {}
    with suppress(OSError, ValueError):
        config = tomllib.loads((home() / "config.toml").read_text("utf-8-sig"))
    if fields_of(config.get("features")).get("hooks") is False:
        return f"Codex runs no hooks while {home() / 'config.toml'} has `hooks = false`."
    states = fields_of(fields_of(config.get("hooks")).get("state"))
    ours = [fields_of(states.get(key)) for key in _keys(hooks_file, module)]
    if all(state.get("trusted_hash") and state.get("enabled", True) for state in ours):
        return None
    return "Codex skips hooks until you trust them. Start `codex` here, trust the folder, and accept ACE's in `/hooks`."


def _keys(hooks_file: Path, module: str) -> Iterator[str]:
    for event, groups in json.loads(hooks_file.read_bytes())["hooks"].items():
        name = re.sub(r"\B(?=[A-Z])", "_", event).lower()
        for number, group in enumerate(groups):
            yield from (
                f"{hooks_file}:{name}:{number}:{n}" for n, hook in enumerate(group["hooks"]) if module in str(hook)
            )
