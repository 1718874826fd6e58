"""Finding skills that repeat or contradict each other, and settling them."""

from ace.deduplication.detector import SimilarityDetector
from ace.deduplication.manager import DeduplicationManager

__all__ = ["DeduplicationManager", "SimilarityDetector"]
