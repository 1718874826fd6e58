"""Runners put steps together and feed them."""

from ace.runners.base import ACERunner
from ace.runners.learner import Learner, LearnerOptions
from ace.runners.litellm import ACELiteLLM
from ace.runners.live import ACE
from ace.runners.options import AdapterOptions, LearningOptions, ModelChoice, RunnerOptions
from ace.runners.trace_analyser import TraceAnalyser, is_pause

__all__ = [
    "ACE",
    "ACELiteLLM",
    "ACERunner",
    "AdapterOptions",
    "Learner",
    "LearnerOptions",
    "LearningOptions",
    "ModelChoice",
    "RunnerOptions",
    "TraceAnalyser",
    "is_pause",
]
