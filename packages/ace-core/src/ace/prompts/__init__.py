"""The roles' prompts, which are the text files of this folder."""

from functools import cache
from importlib.resources import files


@cache
def prompt(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8").strip()


@cache
def role_openings() -> tuple[str, ...]:
    """How the instructions of ACE's own roles begin, by which their calls are known in a host's telemetry."""
    texts = (prompt(file.name.removesuffix(".txt")) for file in files(__name__).iterdir() if file.name.endswith(".txt"))
    return tuple(text[:60] for text in texts if "an AI agent" in text[:60])
