"""How hooks hand transcripts to at most two learners. Standard library only.

A hook leaves a notice, and then starts a learner if a slot is free. A learner frees its slot, and then looks for new
notices. So whichever of them comes last sees the other's work, and no notice is left without a learner.
"""

import io
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from ace.hooks.installation import Installation

_SLOTS = 2  # while one learner waits for the model, the other can record


def leave_notice(installation: Installation, transcript: str, ended_at: int = 0) -> None:
    """Note that a transcript has grown. `ended_at` is its size when the session ended, or 0 if that goes on."""
    installation.write(f"{time.time_ns()}-{os.getpid()}.notice", json.dumps([transcript, ended_at]))


def notices(installation: Installation) -> set[Path]:
    """The notices that wait. Each is deleted only once its turns are in the store."""
    return set(installation.folder.glob("*.notice"))


def read_notice(notice: Path) -> tuple[Path, int]:
    transcript, ended_at = json.loads(notice.read_bytes())
    return Path(transcript), ended_at


def start_learner(installation: Installation) -> None:
    """Start a detached learner, unless both slots are taken."""
    if (slot := take_slot(installation)) is None:
        return
    import subprocess

    with slot:
        subprocess.Popen(
            installation.command("learn"),
            stdin=slot,  # keeps the slot taken while Python starts, except on Windows, where no lock is inherited
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=installation.folder,
            env={**os.environ, installation.host.switch: "off"},
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )


def take_slot(installation: Installation) -> io.FileIO | None:
    """A locked file, or None if both are locked. Closing it frees the slot, and so does the death of its process."""
    for number in range(_SLOTS):
        slot = io.FileIO(os.open(installation.folder / f"learner-{number}.lock", os.O_RDWR | os.O_CREAT, 0o600), "r+")
        try:
            _lock(slot)
        except (BlockingIOError, PermissionError):
            slot.close()
        else:
            return slot
    return None


if sys.platform == "win32":
    import msvcrt

    def _lock(slot: io.FileIO) -> None:
        msvcrt.locking(slot.fileno(), msvcrt.LK_NBLCK, 1)

    def free_inherited_slot() -> None:
        """The hook's lock ended with the hook."""

else:
    import fcntl

    def _lock(slot: io.FileIO) -> None:
        fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def free_inherited_slot() -> None:
        """Free the slot that the hook passed as standard input, so that the learner can take it as its own."""
        with suppress(OSError):  # started by hand
            fcntl.flock(0, fcntl.LOCK_UN)
