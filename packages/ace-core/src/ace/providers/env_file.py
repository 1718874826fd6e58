"""Saves keys to `.env` so that nobody else reads them and git never takes them."""

import io
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from ace.errors import ConfigError
from ace.files import write_atomically
from ace.git import is_tracked
from ace.providers.config import ENV_FILE, read_text


def save_env(values: Mapping[str, str], directory: Path) -> Path:
    """Set `values` in `.env` and keep its other lines. The file becomes owner-only and git-ignored."""
    path = directory / ENV_FILE
    if values and path.exists() and is_tracked(path):
        raise ConfigError(
            f"git tracks {path}, so a key saved there could be committed. Nothing was saved. "
            f"Run `git rm --cached {ENV_FILE}` first."
        )
    old = read_text(path) if path.exists() else ""
    text = "".join(
        line.original.string if line.key not in values else _leading_space(line.original.string)
        for line in parse_stream(io.StringIO(old, newline=""))
    )
    quoted = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in values.items()}
    try:
        _ignore(directory / ".gitignore")
        write_atomically(path, _with_lines(text, [f'{n}="{value}"' for n, value in quoted.items()]), private=True)
    except OSError as error:
        raise ConfigError(f"Cannot write in {directory}: {error.strerror}. No key was saved.") from error
    return path


def _leading_space(text: str) -> str:
    """The blank lines above an assignment, which the parser counts as part of it."""
    return text[: len(text) - len(text.lstrip())].rstrip(" \t")


def _with_lines(text: str, lines: list[str]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    ending = newline if lines and text and not text.endswith("\n") else ""
    return text + ending + "".join(line + newline for line in lines)


def _ignore(gitignore: Path) -> None:
    text = gitignore.read_bytes().decode("latin-1") if gitignore.exists() else ""  # git reads it as bytes
    rules = [line.rstrip() for line in text.split("\n") if line.rstrip().lstrip("!/") == ENV_FILE]
    if not rules or rules[-1].startswith("!"):
        write_atomically(gitignore, _with_lines(text, [ENV_FILE]).encode("latin-1"))
