from collections.abc import Collection

from ace.protocols import ACEStepContext, AgentLike
from ace.skillbook import DEFAULT_BUDGET, Skill, Skillbook, SkillbookView, SkillPrompt
from ace.skillbook.cases import case_id
from ace.skillbook.views import on_trial
from ace.steps.record import USES_COUNTED


class _Injection(SkillbookView):
    """A view that notes which skills the agent really took, since the book can change at any moment."""

    def __init__(self, skillbook: Skillbook, question: str, context: str, *, is_training: bool) -> None:
        super().__init__(on_trial.get() or skillbook.for_agents())  # now, as the agent may read on another thread
        self.taken: dict[str, None] = {}
        self._question = question
        self._own_case = [case_id(question, context)] if is_training else []  # it would leave nothing to learn

    def as_prompt(
        self, task: str | None = None, budget: int = DEFAULT_BUDGET, *, exclude: Collection[str] = ()
    ) -> SkillPrompt:
        prompt = super().as_prompt(task or self._question, budget, exclude={*exclude, *self._own_case})
        self.taken |= dict.fromkeys(prompt.skill_ids)
        return prompt

    def skills(self, include_invalid: bool = False, *, occurrences: bool = True) -> list[Skill]:
        skills = super().skills(include_invalid, occurrences=occurrences)
        self.taken |= {skill.id: None for skill in skills if skill.active}
        return skills


class AgentStep:
    """The step that has the agent answer the sample, and counts one use of each skill that the agent was given."""

    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"agent_output", "injected_skill_ids"})

    def __init__(self, agent: AgentLike, skillbook: Skillbook) -> None:
        self.agent = agent
        self.skillbook = skillbook

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        sample = ctx.sample
        is_training = not on_trial.get() or ctx.record is not None
        view = _Injection(self.skillbook, sample.question, sample.context or "", is_training=is_training)
        output = self.agent.generate(question=sample.question, context=sample.context, skillbook=view, reflection=None)
        self.skillbook.mark_used(view.taken)
        metadata = {**ctx.metadata, USES_COUNTED: True}
        return ctx.replace(agent_output=output, injected_skill_ids=tuple(view.taken), metadata=metadata)
