"""What both reflectors are shown, and the shape of their answer."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from ace.protocols import AgentOutput, ReflectorOutput
from ace.roles.role import at_most, prompt
from ace.skillbook import Skillbook, SkillbookView
from ace.skillbook.prompt import excerpt
from ace.traces import Json, describe, render

_SKILLS_SHOWN = 12
FIELDS = ("trace", "question", "reasoning", "prediction", "ground_truth", "feedback", "skillbook_excerpt")


class Lesson(BaseModel):
    do: str = at_most(600)  # first: a small model that begins with the situation tends to lose the exact fix
    when: str = at_most(250)


class Reflection(BaseModel):
    analysis: str = at_most(700)
    mistake: str = at_most(300)
    lessons: list[Lesson] = Field(max_length=3)

    def output(self, raw: dict[str, Any]) -> ReflectorOutput:
        return ReflectorOutput(
            reasoning=self.analysis,
            error_identification=self.mistake,
            correct_approach="\n".join(lesson.do for lesson in self.lessons),
            key_insight="\n".join(f"{lesson.when} → {lesson.do}" for lesson in self.lessons),
            raw=raw,
        )


def run_message(
    template: str | None, trace: Json, budget: int, skillbook: Skillbook | SkillbookView | None, injected: Sequence[str]
) -> str:
    """The run, shortened to `budget` tokens, with the skills that the agent was given."""
    text = render(trace, budget)
    skills = excerpt(skillbook.closest(injected, text, _SKILLS_SHOWN), budget // 12) if skillbook else ""
    if template is None:
        given = f"Skills that the agent was given:\n{skills}\n\n" if skills else ""
        legend = f"{prompt('run_legend')}\n\n" if "\n▸ result" in text else ""
        return f"{given}{legend}<ace-run>\n{text}\n</ace-run>"
    fields = describe(trace)
    parts = {**vars(fields), "prediction": fields.answer, "reasoning": fields.reasoning or text}
    shortened = {name: render(part, budget) if part else "" for name, part in parts.items()}
    return template.format(**shortened, trace=text, skillbook_excerpt=skills)


def trace_of(
    trace: object, question: str, output: AgentOutput | None, ground_truth: str | None, feedback: str | None
) -> object:
    """The whole trace if there is one, else the standard dict of the other arguments of `reflect`."""
    if trace is not None:
        return trace
    answer = {"reasoning": output.reasoning, "answer": output.final_answer} if output else {}
    return {"question": question, **answer, "ground_truth": ground_truth, "feedback": feedback}
