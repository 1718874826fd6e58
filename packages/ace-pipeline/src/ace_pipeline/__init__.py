"""A small pipeline engine: typed step contracts, branches and bounded background work."""

from .branch import Branch
from .cancellation import CancellationToken, cancel_token_var
from .context import StepContext
from .errors import BranchError, PipelineCancelled, PipelineConfigError, PipelineOrderError, SkipSample
from .merge import MergeStrategy
from .pipeline import Pipeline
from .protocols import PipelineHook, StepProtocol, step_scope_var
from .sample import SampleResult

__all__ = [
    "Branch",
    "BranchError",
    "CancellationToken",
    "MergeStrategy",
    "Pipeline",
    "PipelineCancelled",
    "PipelineConfigError",
    "PipelineHook",
    "PipelineOrderError",
    "SampleResult",
    "SkipSample",
    "StepContext",
    "StepProtocol",
    "cancel_token_var",
    "step_scope_var",
]
