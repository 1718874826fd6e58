"""Texts as vectors. Importing this loads neither numpy nor a model."""

from ace.embeddings.embedder import Embedder, EmbeddingError, Vectors
from ace.embeddings.light import default_embedder
from ace.embeddings.named import LiteLLMEmbedder, SentenceTransformersEmbedder

__all__ = [
    "Embedder",
    "EmbeddingError",
    "LiteLLMEmbedder",
    "SentenceTransformersEmbedder",
    "Vectors",
    "default_embedder",
]
