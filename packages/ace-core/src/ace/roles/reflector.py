"""The Reflector: what one run teaches."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.settings import ModelSettings

from ace.errors import LearningError
from ace.protocols import AgentOutput, ReflectorOutput
from ace.providers.client import ModelLike
from ace.providers.loop import run_async, run_sync
from ace.roles.role import Role, checked_template, prompt
from ace.skillbook import Skillbook, SkillbookView
from ace.skillbook.prompt import excerpt
from ace.traces import Json, describe, prepare, render

TRACE_BUDGET = 24_000
LOCAL_TRACE_BUDGET = 3_000
_SMALLEST_BUDGET = 1_000
_SKILLS_SHOWN = 12
_FIELDS = ("trace", "question", "reasoning", "prediction", "ground_truth", "feedback", "skillbook_excerpt")


class Lesson(BaseModel):
    when: str
    do: str


class Reflection(BaseModel):
    analysis: str
    mistake: str
    lessons: list[Lesson] = Field(max_length=3)

    def output(self, raw: dict[str, Any]) -> ReflectorOutput:
        return ReflectorOutput(
            reasoning=self.analysis,
            error_identification=self.mistake,
            correct_approach="\n".join(lesson.do for lesson in self.lessons),
            key_insight="\n".join(f"{lesson.when} → {lesson.do}" for lesson in self.lessons),
            raw=raw,
        )


class Reflector(Role):
    """Reads a trace of any shape in one request, shortened to `trace_budget` tokens if it is longer.

    A `prompt_template` replaces the whole prompt. Its fields: trace (all of it, rendered), question, reasoning,
    prediction, ground_truth, feedback, skillbook_excerpt.
    """

    name = "reflector"
    reads_trace = True

    def __init__(
        self,
        model: ModelLike,
        *,
        prompt_template: str | None = None,
        max_retries: int = 3,
        model_settings: ModelSettings | None = None,
        trace_budget: int | None = None,
    ) -> None:
        super().__init__(model, max_retries=max_retries, model_settings=model_settings)
        self._template = checked_template(prompt_template, _FIELDS)
        self.trace_budget = trace_budget or (LOCAL_TRACE_BUDGET if self.client.is_local else TRACE_BUDGET)

    def reflect(
        self,
        *,
        question: str = "",
        agent_output: AgentOutput | None = None,
        skillbook: Skillbook | SkillbookView | None = None,
        ground_truth: str | None = None,
        feedback: str | None = None,
        injected_skill_ids: Sequence[str] = (),
        trace: object = None,
        **kwargs: Any,
    ) -> ReflectorOutput:
        """`trace`, if given, is the whole run, and the other descriptions of it are not used."""
        run = trace_of(trace, question, agent_output, ground_truth, feedback)
        return run_sync(self._reflect(run, skillbook, injected_skill_ids, redacted=kwargs.get("redacted", False)))

    async def reflect_async(
        self,
        *,
        question: str = "",
        agent_output: AgentOutput | None = None,
        skillbook: Skillbook | SkillbookView | None = None,
        ground_truth: str | None = None,
        feedback: str | None = None,
        injected_skill_ids: Sequence[str] = (),
        trace: object = None,
    ) -> ReflectorOutput:
        run = trace_of(trace, question, agent_output, ground_truth, feedback)
        return await run_async(self._reflect(run, skillbook, injected_skill_ids, redacted=False))

    async def _reflect(
        self, run: Any, skillbook: Skillbook | SkillbookView | None, injected: Sequence[str], *, redacted: bool
    ) -> ReflectorOutput:
        trace: Json = run if redacted else (await asyncio.to_thread(prepare, run)).body
        budget = self.trace_budget
        while True:
            message = await asyncio.to_thread(self._message, trace, budget, skillbook, injected)
            try:
                reflection, raw = await self.ask(Reflection, "" if self._template else prompt("reflector"), message)
            except LearningError as error:
                budget //= 2
                if budget < _SMALLEST_BUDGET or not isinstance(error.__cause__, ModelContextWindowExceededError):
                    raise
            else:
                return reflection.output(raw)

    def _message(
        self, trace: Json, budget: int, skillbook: Skillbook | SkillbookView | None, injected: Sequence[str]
    ) -> str:
        text = render(trace, budget)
        skills = excerpt(skillbook.closest(injected, text, _SKILLS_SHOWN), budget // 12) if skillbook else ""
        if self._template is None:
            given = f"Skills that the agent was given:\n{skills}\n\n" if skills else ""
            return f"{given}<ace-run>\n{text}\n</ace-run>"
        fields = describe(trace)
        parts = {**vars(fields), "prediction": fields.answer, "reasoning": fields.reasoning or text}
        shortened = {name: render(part, budget) if part else "" for name, part in parts.items()}
        return self._template.format(**shortened, trace=text, skillbook_excerpt=skills)


def trace_of(
    trace: object, question: str, output: AgentOutput | None, ground_truth: str | None, feedback: str | None
) -> object:
    """The whole trace if there is one, else the standard dict of the other arguments of `reflect`."""
    if trace is not None:
        return trace
    answer = {"reasoning": output.reasoning, "answer": output.final_answer} if output else {}
    return {"question": question, **answer, "ground_truth": ground_truth, "feedback": feedback}
