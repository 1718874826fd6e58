"""Keep hub models as GGUF files in the user's cache, fetching each on first use."""

import hashlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.hf_api import RepoFile
from rich.filesize import decimal
from tqdm import tqdm

from ace.errors import ModelSetupError
from ace.files import write_atomically
from ace.providers.local import hub
from ace.providers.local.source import DEFAULT_MODEL, HubModel

_CONVERTED = "SmolLM3-3B-Q4_0.gguf"
_CONVERTED_SHARE = 1 / 3  # of the checkpoint's size: 16 bits a weight become 4.5, or 8.5 in the embeddings
_FOUR_BIT = ("q4_k_m", "q4_0", "q4", "fp4")  # most wanted first
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d{5}-of-\d{5}\.gguf$", re.I)


def cached_file(model: HubModel) -> Path:
    """The model's GGUF file. The network is used only if it is not there yet."""
    folder = platformdirs.user_cache_path("ace") / "models" / model.repo.replace("/", "--")
    try:
        if ready := _find(model, folder):
            return ready
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, model):
            return _find(model, folder) or _fetch(model, folder)
    except ModelSetupError:
        raise
    except RepositoryNotFoundError as error:
        raise ModelSetupError(
            f"{model} is neither a file nor a Hugging Face repository that you can read. "
            "Check the name; for a private or gated repository, set HF_TOKEN."
        ) from error
    except Exception as error:  # the network, the disk and the checkpoint's readers each fail in their own way
        raise ModelSetupError(
            f"Could not fetch the local model {model} ({error}). What was downloaded is kept in {folder}. "
            "Check the connection and run again to resume, or name a file with `local:path/to/model.gguf`."
        ) from error


def _find(model: HubModel, folder: Path) -> Path | None:
    choice = folder / "choice"
    name = _CONVERTED if model == DEFAULT_MODEL else model.file
    if name is None and choice.exists():
        name = choice.read_text(encoding="utf-8")
    return _place(folder, name) if name and _place(folder, name).is_file() else None


def _place(folder: Path, name: str) -> Path:
    """One flat name, so that nothing a repository lists can lead out of the folder."""
    return folder / re.sub(r"[/\\:]", "--", name)


@contextmanager
def _locked(folder: Path, model: HubModel) -> Iterator[None]:
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        print(f"Waiting for another process to fetch {model}.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _fetch(model: HubModel, folder: Path) -> Path:
    listing = hub.list_files(model.repo)
    if model == DEFAULT_MODEL:
        return _fetch_and_convert(listing, folder)
    file = _choose(model, listing)
    target = _place(folder, file.path)
    if not target.exists():
        staging = _download(model, [file], target, room_to_convert=False)
        _place(staging, file.path).replace(target)
        shutil.rmtree(staging.parent)
    if model.file is None:
        write_atomically(folder / "choice", file.path)
    return target


def _fetch_and_convert(listing: list[RepoFile], folder: Path) -> Path:
    from ace.providers.local.convert import convert

    wanted = [file for file in listing if re.fullmatch(r"(config|tokenizer)\.json|[^/]+\.safetensors", file.path)]
    target = folder / _CONVERTED
    staging = _download(DEFAULT_MODEL, wanted, target, room_to_convert=True)
    with _progress("Converting to 4 bits") as report:
        convert(staging, staging / _CONVERTED, report)
    (staging / _CONVERTED).replace(target)
    shutil.rmtree(staging.parent)
    return target


def _choose(model: HubModel, listing: list[RepoFile]) -> RepoFile:
    whole = [
        file for file in listing if file.path.lower().endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(file.path)
    ]
    if not whole:
        raise ModelSetupError(
            f"{model.repo} holds no model as a single GGUF file. Name a repository that does (their names often "
            "end in -GGUF), or download a model's parts and give the path of the first."
        )
    if model.file:
        shortlists = [[file for file in whole if file.path == model.file]]
    else:
        shortlists = [whole, *([file for file in whole if tag in file.path.lower()] for tag in _FOUR_BIT)]
    for shortlist in shortlists:
        if len(shortlist) == 1:
            return shortlist[0]
    problem = f"has no whole model named {model.file}" if model.file else "has no one 4-bit model to prefer"
    raise ModelSetupError(
        f"{model.repo} {problem}. Name one with `local:{model.repo}/FILE`: {', '.join(file.path for file in whole)}."
    )


def _download(model: HubModel, files: list[RepoFile], target: Path, *, room_to_convert: bool) -> Path:
    """Return a folder that holds the files. It is named for their contents, so two revisions never mix."""
    revision = hashlib.sha256(" ".join(file.blob_id for file in files).encode()).hexdigest()[:16]
    staging = target.with_suffix(".partial") / revision
    staging.mkdir(parents=True, exist_ok=True)
    for outdated in set(staging.parent.iterdir()) - {staging}:
        shutil.rmtree(outdated)
    total = sum(file.size for file in files)
    peak = total + int(total * _CONVERTED_SHARE if room_to_convert else 0)
    needed = peak - sum(map(hub.bytes_held, staging.iterdir()))
    if needed > (free := shutil.disk_usage(staging).free):
        raise ModelSetupError(
            f"The local model {model} needs {decimal(needed)} of free disk in {target.parent}, and {decimal(free)} "
            "is free. Nothing was downloaded. Make room, or name a file elsewhere with `local:path/to/model.gguf`."
        )
    kept = f"; about {decimal(peak - total)} stays after conversion" if room_to_convert else ""
    print(f"First use of {model}: downloading {decimal(total)} to {target.parent}{kept}.", file=sys.stderr)
    for file in files:
        place = _place(staging, file.path)
        with _progress(place.name, hub.bytes_held(place)) as report:
            hub.download(model.repo, file, place, report)
    return staging


@contextmanager
def _progress(label: str, start: int = 0) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error: lively on a terminal, an occasional update in a log."""
    pause = 0.1 if sys.stderr.isatty() else 15
    with tqdm(desc=label, initial=start, unit="B", unit_scale=True, mininterval=pause, maxinterval=60) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report
