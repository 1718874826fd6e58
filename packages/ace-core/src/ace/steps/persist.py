import os
import re
from pathlib import Path

from ace.errors import InputError
from ace.files import write_atomically
from ace.protocols import ACEStepContext
from ace.skillbook import DEFAULT_BUDGET, Skillbook

_BEGIN = b"<!-- ace:begin (rewritten by ACE; edit with `ace skills`) -->"
_END = b"<!-- ace:end -->"
_MARKER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(<!-- ace:(begin|end)\b[^\n>]*-->)(?=[ \t]*\r?$)", re.MULTILINE)


class PersistStep:
    """Save the book: as JSON to a `.json` path, and as a marked block of skills in any other file."""

    requires = frozenset({"skillbook"})
    provides = frozenset[str]()

    def __init__(
        self, target_path: str | os.PathLike[str], skillbook: Skillbook, *, budget: int = DEFAULT_BUDGET
    ) -> None:
        self.target_path = Path(target_path).expanduser()
        self.skillbook = skillbook
        self._budget = budget

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        if self.target_path.suffix.lower() == ".json":
            self.skillbook.save_to_file(self.target_path)
        else:
            write_block(self.target_path, self.skillbook.as_prompt(budget=self._budget))
        return ctx


def write_block(path: Path, text: str) -> bool:
    """Put `text` between ACE's markers, atomically, and keep every other byte. False if nothing had to change."""
    old = path.read_bytes() if path.exists() else b""
    new = with_block(old, text, str(path))
    if new != old:
        write_atomically(path, new)
    return new != old


def with_block(old: bytes, text: str, name: str) -> bytes:
    if b"\0" in old:
        raise InputError(f"{name} is not UTF-8 text, so it is unchanged. Save it as UTF-8.")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = newline.join([_BEGIN, *text.encode().splitlines(), _END])
    markers = list(_MARKER.finditer(old))
    if not markers:
        gap = b"" if not old else newline if old.endswith(b"\n") else newline * 2
        return old + gap + block + newline if text else old
    if [marker[2] for marker in markers] != [b"begin", b"end"]:
        raise InputError(f"{name} is unchanged: it must have one ace:begin line, then one ace:end line. Mend them.")
    return old[: markers[0].start(1)] + block + old[markers[1].end(1) :]
