"""Pipeline steps. Each takes what it needs from the context, calls a role or the book, and puts the result back."""

from ace.steps.agent import AgentStep
from ace.steps.checkpoint import CheckpointStep
from ace.steps.deduplicate import DeduplicateStep
from ace.steps.evaluate import EvaluateStep
from ace.steps.export_markdown import ExportSkillbookMarkdownStep
from ace.steps.load_traces import LoadTracesStep
from ace.steps.observability import ObservabilityStep
from ace.steps.persist import PersistStep
from ace.steps.record import RecordStep
from ace.steps.reflect import ReflectStep
from ace.steps.tail import Step, TailOptions, learning_tail
from ace.steps.update import UpdateStep

__all__ = [
    "AgentStep",
    "CheckpointStep",
    "DeduplicateStep",
    "EvaluateStep",
    "ExportSkillbookMarkdownStep",
    "LoadTracesStep",
    "ObservabilityStep",
    "PersistStep",
    "RecordStep",
    "ReflectStep",
    "Step",
    "TailOptions",
    "UpdateStep",
    "learning_tail",
]
