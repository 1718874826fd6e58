"""Counting each request."""

from collections.abc import Callable

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ace.errors import ModelOutageError, ModelSetupError
from ace.providers.meter import current_meter
from ace.providers.prices import price
from ace.text import count_tokens

UsageCallback = Callable[[RequestUsage, str], None]

_TYPICAL_OUTPUT_TOKENS = 400


class MeteredModel(WrapperModel):
    """Calls `usage_callback(usage, model_name)` once a request, and charges the meter of the run in progress."""

    def __init__(self, wrapped: Model, usage_callback: UsageCallback | None = None, *, role: str = "other") -> None:
        super().__init__(wrapped)
        self._callback = usage_callback
        self._role = role

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        if (meter := current_meter.get()) is None:
            response = await super().request(messages, model_settings, model_request_parameters)
        else:
            name, provider = self.model_name, self.system
            tokens = request_tokens(messages, model_request_parameters)
            estimate = price(name, provider, RequestUsage(input_tokens=tokens, output_tokens=_TYPICAL_OUTPUT_TOKENS))
            await meter.admit(name, self._role, estimate)
            actual = None
            try:
                response = await super().request(messages, model_settings, model_request_parameters)
                # A server that reports no usage must not get past the limit.
                actual = price(name, provider, response.usage) if response.usage.has_values() else estimate
            except (ModelSetupError, ModelOutageError) as error:
                meter.halt(name, error)
                raise
            finally:
                await meter.settle(name, self._role, estimate, actual)
        if self._callback:
            self._callback(response.usage, self.model_name)
        return response


def request_tokens(messages: list[ModelMessage], parameters: ModelRequestParameters | None = None) -> int:
    """An estimate of a request's input."""
    texts = [getattr(part, "content", None) or getattr(part, "args", "") for m in messages for part in m.parts]
    texts.append(getattr(messages[-1], "instructions", "") if messages else "")
    if parameters:
        texts += [tool.parameters_json_schema for tool in (*parameters.function_tools, *parameters.output_tools)]
    return sum(count_tokens(str(text)) for text in texts)
