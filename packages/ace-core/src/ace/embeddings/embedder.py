"""What every source of vectors does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from ace.errors import ACEError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

Vectors: TypeAlias = "NDArray[np.float32]"


class EmbeddingError(ACEError):
    """An embedding model cannot be loaded or reached."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Stored with each vector, so that another model's vectors are never mixed in."""

    def load(self, *, download: bool) -> bool:
        """False if the model is not on this machine and may not be fetched."""

    def embed(self, texts: Sequence[str]) -> Vectors:
        """After `load`: one row of length 1 for each text, or of zeros for a text that the model cannot read."""


def unit_rows(rows: "ArrayLike") -> Vectors:
    import numpy as np

    matrix = np.asarray(rows, np.float32)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.asarray(matrix / np.maximum(lengths, 1e-12), np.float32)
