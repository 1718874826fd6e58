"""The embedded local model: llama.cpp in this process, on a GGUF file or a hub repository."""

from importlib.util import find_spec

from pydantic_ai.models import Model

from ace.errors import ModelSetupError
from ace.providers.local.model import LocalModel
from ace.providers.local.source import Source, parse_source
from ace.providers.local.worker import worker

__all__ = ["local_model", "prepare"]

_EXTRA = ("xllamacpp", "huggingface_hub", "gguf", "safetensors", "ml_dtypes")


def local_model(spec: str = "") -> Model:
    """The default model (`""`), a GGUF file, `owner/repo` or `owner/repo/file.gguf`.

    Nothing is fetched or loaded before the first request.

    Raises:
        ModelSetupError: The `local` extra or the file is missing.
    """
    model = LocalModel(_checked(spec))
    worker()  # started now, because the first request may come at exit, when Python 3.12 starts no thread
    return model


def prepare(spec: str = "") -> None:
    """Download, convert and load the model now, so that the first request does not have to.

    Raises:
        ModelSetupError: It cannot be fetched or loaded. A download resumes at the next call.
    """
    source = _checked(spec)
    worker().submit(source).result()


def _checked(spec: str) -> Source:
    if not all(map(find_spec, _EXTRA)):
        raise ModelSetupError(
            "The local model is not installed. Run `pip install 'ace-engine-core[local]'`, or name a hosted model."
        )
    return parse_source(spec)
