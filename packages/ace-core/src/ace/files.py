"""Writing users' files without ever leaving half of one."""

import os
import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from ace.errors import InputError

__all__ = ["with_block", "write_atomically", "write_block"]

_NOTE = "rewritten by ACE; edit with `ace skills`"
_END = b"<!-- ace:end -->"
_MARKER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(<!-- ace:(begin|end)\b[^\n>]*-->)(?=[ \t]*\r?$)", re.MULTILINE)


def write_atomically(path: str | os.PathLike[str], content: str | bytes, *, private: bool = False) -> None:
    """Replace the file in one step, keeping its permissions and any link to it. Text is UTF-8, newlines as given."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        scratch.touch(0o600 if private else 0o666)
        if target.exists() and not private:
            shutil.copymode(target, scratch)
        with scratch.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:  # it would name the scratch file, or for a full disk none
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_block(path: Path, text: str) -> bool:
    """Put `text` between ACE's markers, atomically, and keep every other byte. False if nothing had to change."""
    old = path.read_bytes() if path.exists() else b""
    new = with_block(old, text, str(path))
    if new != old:
        write_atomically(path, new)
    return new != old


def with_block(old: bytes, text: str, name: str, *, note: str = _NOTE) -> bytes:
    """The file `name`, which holds `old`, as `write_block` would leave it. `note` is for the first marker."""
    if b"\0" in old:
        raise InputError(f"{name} is not UTF-8 text, so it is unchanged. Save it as UTF-8.")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = newline.join([f"<!-- ace:begin ({note}) -->".encode(), *text.encode().splitlines(), _END])
    markers = list(_MARKER.finditer(old))
    if not markers:
        gap = b"" if not old else newline if old.endswith(b"\n") else newline * 2
        return old + gap + block + newline if text else old
    if [marker[2] for marker in markers] != [b"begin", b"end"]:
        raise InputError(f"{name} is unchanged: it must have one ace:begin line, then one ace:end line. Mend them.")
    return old[: markers[0].start(1)] + block + old[markers[1].end(1) :]
