"""The request that all learning begins with, which the reflectors make and validation tries."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_ai.models import Model

from ace.prompts import prompt
from ace.providers.asking import Asker, at_most


def _require_all(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    for field in schema["properties"].values():
        field.pop("default", None)


# Every field is asked for, though an answer without one that has a default is accepted.
class Forgiving(BaseModel):
    model_config = ConfigDict(json_schema_extra=_require_all)


class WrittenLesson(Forgiving):
    quote: str = at_most(300, default="")
    do: str = at_most(600)  # before `when`: a small model that begins with the situation tends to lose the exact fix
    when: str = at_most(250)


class Account(Forgiving):
    analysis: str = at_most(700)
    outcome: Literal["passed", "failed", "unclear"] = "unclear"
    mistake: str = at_most(300)


class Reflection(Account):
    lessons: list[WrittenLesson] = Field(max_length=3)


def framed(run: str, number: int | None = None) -> str:
    return f"<ace-run>\n{run}\n</ace-run>" if number is None else f'<ace-run number="{number}">\n{run}\n</ace-run>'


async def probe_reflection(asker: Asker, model: Model, tools: bool) -> object:
    """Ask for a reflection on a made-up run. It raises unless the answer is usable."""
    return await asker.answer(Reflection, prompt("reflector"), framed(prompt("probe_run")), model, tools)
