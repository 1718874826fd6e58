"""Gemini CLI as a host of ACE's hooks, and the program that they run. Standard library only, until it reads."""

from pathlib import Path

from ace.hooks import HookedHost, command_line, run_hook, still_holds

TYPE_CHECKING = False  # `typing` takes a tenth of a hook's time to import
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ace.sessions import Turn
    from ace.traces import ReadProblem


class GeminiHost(HookedHost):
    name = "gemini"
    title = "Gemini CLI"
    sessions_place = "~/.gemini/tmp, or under GEMINI_CLI_HOME"
    module = "ace_coding_agents.gemini_hook"
    settings_file = ".gemini/settings.json"
    events = {  # noqa: RUF012
        "SessionStart": "session start",
        "BeforeAgent": "prompt",
        "AfterAgent": "turn end",
        "SessionEnd": "session end",
    }
    # Gemini puts a start hook's text in front of the first prompt, and on resuming drops a message that begins so.
    gives_at_start = False
    reads_main_checkout = False

    def entry(self, event: str, words: list[str]) -> dict[str, object]:
        return {"name": "ace", "command": command_line(words), "timeout": 10_000}  # milliseconds

    def holds(self, transcript: str, text: str) -> bool:
        escaped = text.replace("<", "&lt;").replace(">", "&gt;")
        return still_holds(transcript, escaped, b'"text":"<state_snapshot>', b'{"$rewindTo"')

    def turns(self, path: Path, offset: int, given: list[str]) -> "Iterable[Turn | ReadProblem]":
        from ace_coding_agents.gemini import read_turns

        return read_turns(path, offset, given)

    def sessions(self, roots: list[Path]) -> "list[Iterable[object]]":
        from ace_coding_agents.gemini import sessions

        return sessions(roots)


HOST = GeminiHost()

if __name__ == "__main__":
    run_hook(HOST)
