"""Samples from files, and scoring an agent on them."""

from ace.evaluation.datasets import read_samples

__all__ = ["read_samples"]
