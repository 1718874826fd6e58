"""A project's checkouts, and keeping a file of this machine's out of their commits."""

import re
from pathlib import Path

from ace.files import write_atomically
from ace.git import git
from ace.hooks.host import HookedHost, Host
from ace.project import project_root

_EXCLUDED = "# ACE's hooks hold paths of this machine.\n/{}\n"


def checkouts(host: Host, folder: Path) -> list[Path]:
    """The checkout that holds the host's settings, then the other worktrees.

    That is the main checkout, or this one if the repository is bare or the host looks no further. Outside git it is
    the nearest folder with such settings or a book.
    """
    hooked = host if isinstance(host, HookedHost) else None
    if top := git(folder, "rev-parse", "--show-toplevel"):
        listed = re.findall(r"^worktree (.+)$", git(folder, "worktree", "list", "--porcelain") or "", re.MULTILINE)
        # A bare repository and a submodule list a folder that is no checkout.
        found = [Path(path).resolve() for path in listed if Path(path, ".git").exists()]
        has_main = bool(found) and found[0] == Path(listed[0]).resolve()
        if has_main and (hooked is None or hooked.reads_main_checkout):
            return found
        return list(dict.fromkeys([Path(top.rstrip("\n")).resolve(), *found]))
    above = [each for each in (folder, *folder.parents) if each not in (Path.home(), *Path.home().parents)]
    marked = (each for each in above if (each / ".ace").is_dir() or (hooked and (each / hooked.settings_file).exists()))
    return [next(marked, None) or project_root(folder)]


def exclude(checkout: Path, name: str) -> None:
    """Have git ignore a file in this clone, unless it does already."""
    if (path := _exclusions(checkout)) and git(checkout, "check-ignore", "--no-index", name) is None:
        old = path.read_bytes() if path.exists() else b""
        write_atomically(path, _EXCLUDED.format(name).encode() + old)


def stop_excluding(checkout: Path, name: str) -> None:
    path, ours = _exclusions(checkout), _EXCLUDED.format(name).encode()
    if path and path.exists() and ours in (old := path.read_bytes()):
        write_atomically(path, old.replace(ours, b""))


def _exclusions(checkout: Path) -> Path | None:
    found = git(checkout, "rev-parse", "--git-path", "info/exclude")
    return checkout / found.rstrip("\n") if found else None
