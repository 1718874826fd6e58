"""llama.cpp as a pydantic-ai model."""

import asyncio
from pathlib import Path

from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ace.providers.local.engine import CONTEXT_WINDOW, Json
from ace.providers.local.source import Source
from ace.providers.local.worker import worker

_PROFILE = ModelProfile(
    supports_tools=False,
    supports_json_schema_output=True,
    default_structured_output_mode="native",
    context_window=CONTEXT_WINDOW,
    may_tokenize_special_tokens_in_content=True,  # or `<|im_start|>` in a trace would open a real turn
)
_SAMPLING = {"temperature", "max_tokens", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"}


class LocalModel(Model):
    """Text in; text or grammar-constrained JSON out."""

    def __init__(self, source: Source) -> None:
        # Without a limit, a small model that starts repeating itself would go on to the end of the window.
        super().__init__(settings=ModelSettings(temperature=0, max_tokens=2048), profile=_PROFILE)
        self._source = source

    @property
    def system(self) -> str:
        return "local"

    @property
    def model_name(self) -> str:
        return self._source.name if isinstance(self._source, Path) else str(self._source)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        if parameters.tool_defs:
            raise UserError("The local model cannot call tools. Ask it for a structured output instead.")
        instructions = [part.content for part in self._get_instruction_parts(messages, parameters) or []]
        request: Json = {name: value for name, value in (settings or {}).items() if name in _SAMPLING}
        request["stop"] = (settings or {}).get("stop_sequences", [])
        request["messages"] = _chat(instructions, messages)
        request["chat_template_kwargs"] = {"enable_thinking": False}
        if parameters.output_mode == "native" and parameters.output_object:
            schema = parameters.output_object.json_schema
            request["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}

        reply = await asyncio.wrap_future(worker().submit(self._source, request))
        if reply.error:
            raise ModelHTTPError(reply.error.get("code", 500), self.model_name, reply.error)
        return ModelResponse(
            parts=[TextPart(reply.text)],
            usage=RequestUsage(
                input_tokens=reply.usage.get("prompt_tokens", 0),
                cache_read_tokens=reply.usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
                output_tokens=reply.usage.get("completion_tokens", 0),
            ),
            model_name=self.model_name,
            provider_name=self.system,
            finish_reason="stop" if reply.finish_reason == "stop" else "length",
        )


def _chat(instructions: list[str], messages: list[ModelMessage]) -> list[Json]:
    """One system message, then the turns: many chat templates accept no other order."""
    system: list[str] = []
    turns: list[Json] = []
    for message in messages:
        if isinstance(message, ModelResponse):
            turns.append({"role": "assistant", "content": message.text or ""})
            continue
        for part in message.parts:
            if isinstance(part, SystemPromptPart):
                system.append(part.content)
            else:
                turns.append({"role": "user", "content": _text(part)})
    opening = "\n\n".join(system + instructions)
    return [{"role": "system", "content": opening}, *turns] if opening or not turns else turns


def _text(part: object) -> str:
    if isinstance(part, RetryPromptPart):
        return part.model_response()
    if isinstance(part, UserPromptPart):
        items = [part.content] if isinstance(part.content, str) else part.content
        texts = [item for item in items if isinstance(item, str)]
        if len(texts) == len(items):
            return "\n\n".join(texts)
    raise UserError("The local model reads text only, not files or tool results.")
