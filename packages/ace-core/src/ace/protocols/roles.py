"""Any object with the right method can play a role. Steps may pass further keywords, so take `**kwargs`."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from ace.protocols.outputs import AgentOutput, ReflectorOutput, SkillManagerOutput
from ace.skillbook import Draft, SkillbookView

GROUP_SIZE = 8  # reflections in one curation: larger groups lose lessons


@runtime_checkable
class AgentLike(Protocol):
    def generate(
        self, *, question: str, context: str, skillbook: SkillbookView, reflection: str | None = None, **kwargs: Any
    ) -> AgentOutput:
        """The skills that it gets from `skillbook.as_prompt()` or `.skills()` are recorded as injected.

        An agent that has no side effects can set `is_repeatable = True`, to have new skills tried on their samples.
        """


@runtime_checkable
class ReflectorLike(Protocol):
    def reflect(
        self,
        *,
        question: str,
        agent_output: AgentOutput,
        skillbook: SkillbookView,
        ground_truth: str | None = None,
        feedback: str | None = None,
        **kwargs: Any,
    ) -> ReflectorOutput:
        """Also gets `trace` (whole and redacted), `injected_skill_ids` and `mode`."""


@runtime_checkable
class SkillManagerLike(Protocol):
    def update_skills(
        self,
        *,
        reflections: Sequence[ReflectorOutput],
        skillbook: Draft,
        question_context: str,
        progress: str,
        **kwargs: Any,
    ) -> SkillManagerOutput:
        """Change `skillbook` directly: it is a draft, committed when this returns and discarded if it raises.

        Also gets `source` and `injected_skill_ids`. It is called for one trace at a time, unless the class sets
        `takes_groups = True` and reads `evidence`.
        """
