"""What several of the formats have in common."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from ace.sessions import Record, items_of, parse_record
from ace.text import printable
from ace.traces import ReadProblem


def folder_from(variable: str, default: str) -> Path:
    """The folder that a variable names, or else `default` in the home folder."""
    return Path(os.getenv(variable) or Path.home() / default).absolute()


def is_within(folder: object, roots: list[Path]) -> bool:
    return (
        isinstance(folder, str)
        and Path(folder).is_absolute()
        and any(map(Path(folder).resolve().is_relative_to, roots))
    )


def oldest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (path.stat().st_mtime, path))


def first_of(records: Iterable[tuple[int, Record] | ReadProblem]) -> Record:
    return next((item[1] for item in records if not isinstance(item, ReadProblem)), {})


def texts_of(content: object) -> list[str]:
    """The text of a string or of each part in a list, with `[image]` and the like in place of what is no text."""
    if isinstance(content, str):
        return [content]
    parts = items_of(content)
    return [text if isinstance(text := part.get("text"), str) else f"[{part.get('type', 'file')}]" for part in parts]


def text_of(content: object) -> str:
    return "\n".join(texts_of(content))


def arguments_of(value: object) -> object:
    return (parse_record(value) or value) if isinstance(value, str) else value


def is_bad_exit(code: object) -> bool:
    return code not in (None, 0, "0")


def passed_over(path: Path) -> tuple[()]:
    """No turns, for a subagent's session: what it was asked is another agent's words, and no user's."""
    message = "%s is a subagent's session. It is not read: the turn that started it has its report."
    logging.getLogger("ace").info(message, printable(str(path)))
    return ()
