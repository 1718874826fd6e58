"""The built-in agent: one answer to one question, with the skills in its prompt."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from ace.prompts import prompt
from ace.protocols import AgentOutput
from ace.providers.asking import at_most
from ace.providers.client import ModelLike
from ace.providers.job import JobKind
from ace.providers.loop import run_async, run_sync
from ace.roles.role import PROBE_TASK, Role, checked_template
from ace.skillbook import Skillbook, SkillbookView, SkillPrompt


class Answer(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    reasoning: str
    final_answer: str


class ShortAnswer(Answer):
    reasoning: str = at_most(800)


class Agent(Role):
    """The built-in agent, which answers one question with the skills in its prompt.

    A `prompt_template` replaces the whole prompt. Its fields: skillbook, reflection, question, context.
    """

    name = "agent"
    is_repeatable = True

    def __init__(
        self,
        model: ModelLike,
        *,
        prompt_template: str | None = None,
        max_retries: int = 3,
        model_settings: ModelSettings | None = None,
    ) -> None:
        super().__init__(model, max_retries=max_retries, model_settings=model_settings)
        self._template = checked_template(prompt_template, ("skillbook", "reflection", "question", "context"))

    @property
    def job_kind(self) -> JobKind:
        return JobKind(self.name, is_learning=False)

    async def probe(self, model: Model, tools: bool) -> object:
        return await self.answer(ShortAnswer, prompt("agent"), PROBE_TASK, model, tools)

    def generate(
        self,
        *,
        question: str,
        context: str | None = "",
        skillbook: Skillbook | SkillbookView | None = None,
        reflection: str | None = None,
        **kwargs: Any,
    ) -> AgentOutput:
        return run_sync(self._answer(question, context or "", self._skills(skillbook, question), reflection or ""))

    async def generate_async(
        self,
        *,
        question: str,
        context: str | None = "",
        skillbook: Skillbook | SkillbookView | None = None,
        reflection: str | None = None,
        **kwargs: Any,
    ) -> AgentOutput:
        skills = self._skills(skillbook, question)
        return await run_async(self._answer(question, context or "", skills, reflection or ""))

    def _skills(self, skillbook: Skillbook | SkillbookView | None, question: str) -> SkillPrompt:
        wanted = self._template is None or "{skillbook}" in self._template
        return skillbook.as_prompt(question) if skillbook and wanted else SkillPrompt()

    async def _answer(self, question: str, context: str, skills: SkillPrompt, reflection: str) -> AgentOutput:
        if self._template:
            instructions = ""
            message = self._template.format(skillbook=skills, reflection=reflection, question=question, context=context)
        else:
            instructions = "\n\n".join([prompt("agent"), *([skills, prompt("agent_skills")] if skills else [])])
            parts = {"Context": context, "A review of the last attempt": reflection, "Task": question}
            message = "\n\n".join(f"{label}: {text}" for label, text in parts.items() if text)
        answer, raw = await self.ask(
            ShortAnswer if self.client.traits.is_easily_distracted else Answer, instructions, message
        )
        return AgentOutput(**answer.model_dump(), skill_ids=list(skills.skill_ids), raw=raw)
