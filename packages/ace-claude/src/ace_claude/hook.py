"""Claude Code as a host of ACE's hooks, and the program that they run. Standard library only, until it reads."""

import os
import sys
from pathlib import Path

from ace.hooks import HookedHost, command_line, run_hook

TYPE_CHECKING = False  # `typing` takes a tenth of a hook's time to import
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ace.sessions import Turn
    from ace.traces import ReadProblem


class ClaudeCodeHost(HookedHost):
    name = "claude"
    title = "Claude Code"
    sessions_place = "CLAUDE_CONFIG_DIR, which is ~/.claude by default"
    module = "ace_claude.hook"
    settings_file = ".claude/settings.local.json"
    events = {  # noqa: RUF012
        "SessionStart": "session start",
        "SubagentStart": "subagent start",
        "UserPromptSubmit": "prompt",
        "Stop": "turn end",
        "StopFailure": "turn end",
        "SessionEnd": "session end",
    }

    def entry(self, event: str, words: list[str]) -> dict[str, object]:
        """A shell command works in every version, but not in PowerShell. The exec form, `args`, needs 2.1.139."""
        if _hooks_run_in_powershell():
            return {"command": words[0], "args": words[1:], "timeout": 10}
        return {"command": command_line(words, powershell=False), "timeout": 10}

    def instructions(self, checkout: Path) -> Path | None:
        """Claude Code reads AGENTS.md if CLAUDE.md imports it, or if it has no instructions of its own."""
        own, shared = checkout / "CLAUDE.md", checkout / "AGENTS.md"
        if own.exists():
            return shared if b"@AGENTS.md" in own.read_bytes().split() else own
        others = ("CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules")
        return None if any((checkout / name).exists() for name in others) else shared

    def obstacle(self, settings: Path) -> str | None:
        from ace_claude.reader import hooks_disabled_in

        found = hooks_disabled_in(settings)
        return f"Claude Code runs no hooks while {found} has `disableAllHooks`." if found else None

    def turns(self, path: Path, offset: int, given: list[str]) -> "Iterable[Turn | ReadProblem]":
        from ace_claude.transcript import read_turns

        return read_turns(path, offset, given)

    def sessions(self, roots: list[Path]) -> "list[Iterable[object]]":
        from ace_claude.reader import sessions

        return sessions(roots)


def _hooks_run_in_powershell() -> bool:
    """They do on Windows, unless Git Bash is where Claude Code looks for it."""
    return sys.platform == "win32" and not _has_git_bash()


def _has_git_bash() -> bool:
    import shutil

    if named := os.getenv("CLAUDE_CODE_GIT_BASH_PATH"):
        return Path(named).is_file()
    git = shutil.which("git")
    return git is not None and (Path(git).parent.parent / "bin" / "bash.exe").is_file()


HOST = ClaudeCodeHost()

if __name__ == "__main__":
    run_hook(HOST)
