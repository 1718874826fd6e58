"""List and download a hub repository's files.

The hub client's own downloader is not used: it does not resume files that are stored with Xet.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import HfApi, constants, get_session, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

# The client's telemetry travels in its user agent. Replacing that leaves the host application's settings alone.
_HEADERS = {"user-agent": "ace"}


def list_files(repo: str) -> list[RepoFile]:
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT"), headers=_HEADERS)
    return [entry for entry in api.list_repo_tree(repo, recursive=True) if isinstance(entry, RepoFile)]


def bytes_held(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def download(repo: str, file: RepoFile, target: Path, report: Callable[[int, int], None]) -> None:
    """Add to `target` what it still lacks, telling `report` the bytes held and the total."""
    if (held := bytes_held(target)) < file.size:
        url = hf_hub_url(repo, file.path, endpoint=os.environ.get("HF_ENDPOINT"))
        headers = build_hf_headers(headers=_HEADERS) | {"accept-encoding": "identity"}
        if held:
            headers["range"] = f"bytes={held}-"
        with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
            hf_raise_for_status(response)
            with target.open("ab" if response.status_code == 206 else "wb") as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    report(output.tell(), file.size)
                output.flush()
                os.fsync(output.fileno())
    if bytes_held(target) < file.size:
        raise OSError(f"{file.path} ended early")
    if bytes_held(target) > file.size or (file.lfs and _sha256(target) != file.lfs.sha256):
        target.unlink()
        raise OSError(f"{file.path} arrived damaged and was discarded")
    report(file.size, file.size)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
