"""Codex as a host of ACE's hooks, and the program that they run. Standard library only, until it reads."""

from pathlib import Path

from ace.hooks import HookedHost, command_line, run_hook, still_holds

TYPE_CHECKING = False  # `typing` takes a tenth of a hook's time to import
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ace.sessions import Turn
    from ace.traces import ReadProblem

_MOST_INSTRUCTION_BYTES = 32 * 1024  # Codex cuts off the rest


class CodexHost(HookedHost):
    name = "codex"
    title = "Codex"
    sessions_place = "CODEX_HOME, which is ~/.codex by default"
    module = "ace_coding_agents.codex_hook"
    settings_file = ".codex/hooks.json"
    events = {  # noqa: RUF012
        "SessionStart": "session start",
        "SubagentStart": "subagent start",
        "UserPromptSubmit": "prompt",
        "Stop": "turn end",
        "Interrupt": "turn end",
        "SessionEnd": "session end",
    }

    def entry(self, event: str, words: list[str]) -> dict[str, object]:
        """Codex allows two of the events 3 seconds, and warns of a longer timeout."""
        return {"command": command_line(words), "timeout": 3 if event in ("Interrupt", "SessionEnd") else 10}

    def holds(self, transcript: str, text: str) -> bool:
        return still_holds(transcript, text, b'"type":"compacted"', b'"type":"thread_rolled_back"')

    def instructions(self, checkout: Path) -> Path | None:
        file, override = checkout / "AGENTS.md", checkout / "AGENTS.override.md"
        return file if not override.exists() and file.stat().st_size <= _MOST_INSTRUCTION_BYTES else None

    def obstacle(self, settings: Path) -> str | None:
        from ace_coding_agents.codex_trust import missing_trust

        return missing_trust(settings, self.module)

    def turns(self, path: Path, offset: int, given: list[str]) -> "Iterable[Turn | ReadProblem]":
        from ace_coding_agents.codex import read_turns

        return read_turns(path, offset, given)

    def sessions(self, roots: list[Path]) -> "list[Iterable[object]]":
        from ace_coding_agents.codex import sessions

        return sessions(roots)


HOST = CodexHost()

if __name__ == "__main__":
    run_hook(HOST)
