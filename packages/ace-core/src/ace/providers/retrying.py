"""Riding out a provider's bad moments, and telling them from faults of the request."""

import asyncio
import itertools
import logging
import math
import random
import time

from pydantic_ai import exceptions as errors
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from ace.errors import LearningError, ModelOutageError, ModelSetupError
from ace.text import clip
from ace.traces import redact

ATTEMPTS = 6
FIRST_DELAY = 0.5
_LONGEST_DELAY = 60.0

logger = logging.getLogger("ace")

_SETUP_ADVICE = {
    errors.ModelAuthenticationError: "refused the key. Check it with `ace providers`, or set one with `ace setup`",
    errors.ModelNotFoundError: "was not found. Check its name with `ace models`, and the base URL if you gave one",
    errors.ModelQuotaExceededError: "is out of quota or credit. Check the account's billing",
}


class RetryingModel(WrapperModel):
    """Retries 429, 5xx and time-outs with back-off, and lowers the number of requests in flight after a 429."""

    def __init__(self, wrapped: Model) -> None:
        super().__init__(wrapped)
        self.has_called_a_tool = False
        self._allowed = math.inf
        self._in_flight = 0
        self._answers = 0
        self._quiet_until = -math.inf
        self._vacancy = asyncio.Event()

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        failures, answers_seen = 0, self._answers
        for attempt in itertools.count(1):
            try:
                return await self._attempt(messages, model_settings, model_request_parameters)
            except errors.ModelAPIError as error:
                self._raise_unless_transient(error)
                others_succeed, answers_seen = self._answers > answers_seen, self._answers
                limited = isinstance(error, errors.ModelRateLimitError)
                if not (limited and others_succeed):  # waiting one's turn is no failure
                    failures += 2 if isinstance(error, errors.ModelTimeoutError) else 1
                if failures >= ATTEMPTS:
                    cause = f"{attempt} times ({_describe(error)})"
                    if others_succeed and not limited:
                        raise LearningError(
                            f"{self.model_name} answers other requests, but failed this one {cause}."
                        ) from error
                    raise ModelOutageError(f"{self.model_name} failed {cause}. Try again later.") from error
                if isinstance(error, errors.ModelTimeoutError) and time.monotonic() > self._quiet_until:
                    self._quiet_until = time.monotonic() + _LONGEST_DELAY  # many requests time out together
                    logger.warning("%s did not answer in time. Trying again.", self.model_name)
                backoff = FIRST_DELAY * 2 ** max(failures - 1, 0) * random.uniform(0.75, 1.25)
                await asyncio.sleep(min(max(backoff, error.retry_after or 0), _LONGEST_DELAY))
        raise AssertionError("unreachable")

    async def _attempt(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        while self._in_flight + 1 > self._allowed:
            self._vacancy.clear()
            await self._vacancy.wait()
        self._in_flight += 1
        try:
            response = await super().request(messages, settings, parameters)
        except errors.ModelRateLimitError:
            self._allowed = max(1, min(self._allowed, self._in_flight - 1))
            raise
        finally:
            self._in_flight -= 1
            self._vacancy.set()
        self._answers += 1
        self._allowed += 0.5 / self._allowed
        self.has_called_a_tool |= bool(response.tool_calls)
        return response

    def _raise_unless_transient(self, error: errors.ModelAPIError) -> None:
        for kind, advice in _SETUP_ADVICE.items():
            if isinstance(error, kind):
                raise ModelSetupError(f"The model {self.model_name} {advice}. ({_describe(error)})") from error
        status = getattr(error, "status_code", 500)
        if isinstance(error, errors.ModelRequestRejectedError) or (status < 500 and status not in (408, 409, 429)):
            raise error


def _describe(error: errors.ModelAPIError) -> str:
    body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
    said = body.get("message", body) if isinstance(body, dict) else body
    status = f"HTTP {error.status_code}: " if isinstance(error, errors.ModelHTTPError) else ""
    return clip(redact(f"{status}{said or error.message}"), 300)
