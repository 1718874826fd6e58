"""What each tool takes. Clients show these descriptions to their models."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator

from ace.mcp.settings import MAX_SAMPLES

Text = Annotated[str, Field(min_length=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SessionConfig(Strict):
    model_config = ConfigDict(frozen=True)

    model: str | None = Field(None, min_length=1, max_length=512)
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)


class Request(Strict):
    session_id: str | None = Field(
        None,
        min_length=1,
        max_length=512,
        description="Leave it out to use the project's skillbook. Any other name is a separate skillbook.",
    )

    _trusted: bool = PrivateAttr(False)

    @property
    def is_trusted(self) -> bool:
        """Whether its sender speaks for the owner. The server decides that, and no field of the request can."""
        return self._trusted

    def trust(self) -> None:
        self._trusted = True

    @field_validator("session_id")
    @classmethod
    def _printable(cls, name: str | None) -> str | None:
        if name and not name.isprintable():
            raise ValueError("it has a character that cannot be printed")
        return name


class ModelRequest(Request):
    session_config: SessionConfig | None = Field(None, description="Counts until the session's model has answered.")


class Ask(ModelRequest):
    question: Text
    context: str = ""
    metadata: dict[str, Any] | None = None


class SampleItem(Strict):
    question: Text
    context: str = ""
    ground_truth: str | None = None
    metadata: dict[str, Any] | None = None


class LearnSamples(ModelRequest):
    samples: list[SampleItem] = Field(min_length=1, json_schema_extra={"maxItems": MAX_SAMPLES})
    epochs: int = Field(1, ge=1, le=20)


class LearnFeedback(ModelRequest):
    question: Text
    answer: Text
    feedback: Text
    context: str = ""
    ground_truth: str | None = None


class GetSkills(Request):
    limit: int = Field(20, ge=1, le=200)
    include_invalid: bool = Field(False, description="Also list removed skills.")


class FileRequest(Request):
    path: str = Field(min_length=1, max_length=4_096, pattern=r"^[^\x00]*$")


class GetPrompt(Request):
    task: str = Field("", description="What you are about to do. It chooses the skills when not all of them fit.")


class RecordTrace(Request):
    trace: Annotated[dict[str, Any], Field(min_length=1)] | Annotated[list[Any], Field(min_length=1)] | Text = Field(
        description="The run: an object with `question`, `reasoning` (the steps, with the exact errors), `answer` and "
        "`feedback` (the user's corrections), or chat messages, or text."
    )
    skill_ids: list[str] = Field([], max_length=1_000, description="The ids that ace_prompt gave for this run.")
    success: bool | None = Field(None, description="Leave it out unless the outcome is known.")


class TraceFeedback(Request):
    trace_id: str = Field(min_length=1, max_length=512, description="What ace_trace_record returned.")
    feedback: Text
    ground_truth: str | None = None
    success: bool | None = None
