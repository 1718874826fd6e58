"""Writing users' files without ever leaving half of one."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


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
