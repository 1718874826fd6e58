"""What a `local:` model string names: a file, or a repository on the Hugging Face hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from ace.errors import ModelSetupError

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>(?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf))?", re.I)


@dataclass(frozen=True)
class HubModel:
    repo: str
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.repo}/{self.file}" if self.file else self.repo


DEFAULT_MODEL = HubModel("HuggingFaceTB/SmolLM3-3B")
Source = Path | HubModel


def parse_source(spec: str) -> Source:
    if not spec:
        return DEFAULT_MODEL
    path = Path(spec).expanduser()
    if path.is_file():
        return path.resolve()
    name = _HUB_NAME.fullmatch(spec)
    # `models/typo.gguf` is a slip in a path, and is not sent to the hub.
    meant_as_path = spec.lower().endswith(".gguf") and (spec.count("/") < 2 or path.parent.is_dir())
    if name and not meant_as_path:
        return HubModel(name["repo"], name["file"])
    raise ModelSetupError(
        f"There is no model file at {path.absolute()}. Use `local` for the default model, "
        "`local:path/to/model.gguf` for a file, or `local:owner/repo` for a Hugging Face repository."
    )
