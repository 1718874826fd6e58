"""What the roles share: a metered model, and a probe of their own kind."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from string import Formatter
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from ace.errors import InputError, LearningError
from ace.providers.asking import Asker, Shape
from ace.providers.causes import RequestRefused, describe
from ace.providers.client import ModelClient, ModelLike
from ace.providers.job import Job, JobKind
from ace.providers.metered_model import UsageCallback
from ace.providers.settings import configured_base_url

T = TypeVar("T")

PROBE_TASK = "This only tests the connection. Give the shortest answer that has the form asked for."


def checked_template(template: str | None, known: Collection[str]) -> str | None:
    """Fail when the role is built, not at its first request."""
    for _, name, _, _ in Formatter().parse(template or ""):
        if name is not None and name not in known:
            raise InputError(
                f"A prompt template has no field {{{name}}}. Use {', '.join(known)}, or double the braces."
            )
    return template


class Acknowledgement(BaseModel):
    final_answer: str


class Role(Asker):
    """A model with one job. Settings that the user leaves out are chosen for that job."""

    def __init__(
        self,
        model: ModelLike,
        *,
        max_retries: int = 3,
        model_settings: ModelSettings | None = None,
        usage_callback: UsageCallback | None = None,
    ) -> None:
        super().__init__(model_settings, max_retries)
        self.client = model if isinstance(model, ModelClient) else ModelClient(model, base_url=configured_base_url())
        self._usage_callback = usage_callback

    @property
    def concurrency(self) -> int | None:
        """How many requests at once this role's model can take, if that is known."""
        return self.client.traits.concurrency

    def warm_up(self) -> None:
        """A request is coming. Its SDK can load while the secret scanner does."""
        self.client.resolve_later()

    @property
    def job_kind(self) -> JobKind:
        return JobKind(self.name)

    async def ask(self, shape: type[Shape], instructions: str, message: str) -> tuple[Shape, dict[str, Any]]:
        """One structured answer, and its usage as roles report it in `raw`."""
        return await self.with_model(partial(self.answer, shape, instructions, message))

    async def ask_if_accepted(
        self, shape: type[Shape], instructions: str, message: str
    ) -> tuple[Shape, dict[str, Any]]:
        """`ask`, for a caller that has a smaller request to fall back on: a refusal pauses nothing."""

        async def attempt(model: Model, tools: bool) -> tuple[Shape, dict[str, Any]]:
            try:
                return await self.answer(shape, instructions, message, model, tools)
            except RequestRefused as error:
                raise LearningError(f"The {self.name}'s request was refused: {describe(error)}.") from error

        return await self.with_model(attempt)

    async def with_model(self, attempt: Callable[[Model, bool], Awaitable[T]], *, repeatable: bool = True) -> T:
        """Run `attempt(model, tools)` as a job: see `Job.run`."""
        model = await self.client.model()
        job = Job(self.client, model, self.job_kind, self.model_settings, self.probe, self._usage_callback)
        return await job.run(attempt, repeatable=repeatable)

    async def probe(self, model: Model, tools: bool) -> object:
        """Make this role's kind of request about a made-up case. It raises unless the answer is usable."""
        return await self.answer(Acknowledgement, "", PROBE_TASK, model, tools)
