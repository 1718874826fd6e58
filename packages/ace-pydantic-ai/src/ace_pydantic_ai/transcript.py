"""One turn of an agent: where its skills go, and what its model was shown."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from ace import SkillPrompt
from ace.traces import to_plain, turn_of
from ace_pydantic_ai.result import PydanticAIResult

Place = tuple[int, int]
"""The index of a message, and of a part in it."""


class Transcript:
    """One turn, with each message as the model first got it.

    So what another capability hides from the model is not recorded, and what it trims later is not lost.
    """

    def __init__(self, ctx: RunContext[Any]) -> None:
        self.task = ""
        self._ctx = ctx
        self._instructions = ""
        self._earlier: list[ModelMessage] = []
        self._steps: dict[int, list[ModelMessage]] = {}  # a further attempt at a request replaces the last one
        self._last_response: ModelResponse | None = None
        self._output_tools: set[str] = set()

    def see(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        self._ctx = ctx  # the context that a run starts with does not follow its history
        self._output_tools = {tool.name for tool in request.model_request_parameters.output_tools}
        self._instructions = InstructionPart.join(_instruction_parts(request)) or ""
        self._add(ctx.run_step, request.messages)

    def see_resumed(self) -> None:
        """Take a resumed turn from the history if it made no request, as when an approved tool raises."""
        response, opening = _last_response(self._ctx.messages), next(self._requests(self._ctx.messages), (0, 0))
        if self._steps or not (response and response.tool_calls and response in self._ctx.messages[opening[0] :]):
            return
        requests = (each for each in reversed(self._ctx.messages) if isinstance(each, ModelRequest))
        self._instructions = next(filter(None, (each.instructions for each in requests)), "")
        self._add(0, self._ctx.messages)

    def with_skills(self, request: ModelRequestContext, skills: SkillPrompt) -> ModelRequestContext:
        """Cases change with each turn, so they join the user's message, where the cache of earlier turns holds."""
        messages: list[Any] = list(request.messages)
        text = str(skills)
        if skills.cases and (place := next(self._requests(messages), None)):
            parts = list(messages[place[0]].parts)
            said = parts[place[1]].content
            content = f"{skills.cases}\n\n{said}" if isinstance(said, str) else [*said, skills.cases]
            parts[place[1]] = replace(parts[place[1]], content=content)
            messages[place[0]], text = replace(messages[place[0]], parts=parts), skills.stable
        parameters = request.model_request_parameters
        if text:  # as a dynamic part, it follows the cache point of the agent's own instructions
            instructions = [*_instruction_parts(request), InstructionPart(text, dynamic=True)]
            parameters = replace(parameters, instruction_parts=instructions)
        return replace(request, messages=messages, model_request_parameters=parameters)

    def result(self, raw: AgentRunResult[Any] | None, error: BaseException | None) -> PydanticAIResult:
        messages = [message for step in self._steps.values() for message in step]
        response = _last_response(raw.all_messages() if raw else self._ctx.messages)
        if messages and response is not None and response is not self._last_response:
            messages.append(response)
        waiting = raw is not None and isinstance(raw.output, DeferredToolRequests)
        cancelled = isinstance(error, RunCancelled) or not isinstance(error, Exception | None)
        failure = None if error is None or cancelled else _described(error)
        models = {each.model_name for each in messages if isinstance(each, ModelResponse)}
        usage = {"input_tokens": self._ctx.usage.input_tokens, "output_tokens": self._ctx.usage.output_tokens}
        return PydanticAIResult(
            self.task or _as_text(self._ctx.prompt),
            "" if raw is None or waiting else _as_text(raw.output),
            success=failure is None,
            error=failure,
            cancelled=cancelled,
            waiting=waiting,
            instructions=self._instructions,
            messages=messages,
            earlier=self._earlier,
            usage={**usage, "model": models.pop()} if len(models) == 1 else usage,
            raw_result=raw,
        )

    def _add(self, step: int, messages: Sequence[ModelMessage]) -> None:
        self._last_response = _last_response(self._ctx.messages)
        if self._steps.keys() - {step}:
            start = max((at for at, each in enumerate(messages) if isinstance(each, ModelResponse)), default=0)
            self._steps[step] = self._between(messages, (start, 0))
            return
        requests = self._requests(messages)
        opening, previous = next(requests, (0, 0)), next(requests, (0, 0))
        system = [part for each in messages[:1] for part in each.parts if isinstance(part, SystemPromptPart)]
        self._earlier = [ModelRequest(system), *self._between(messages, previous, opening)]
        self._steps[step] = self._between(messages, opening)
        self.task = turn_of(self._steps[step][:1]).task

    def _requests(self, messages: Sequence[ModelMessage]) -> Iterator[Place]:
        """Where the user speaks, the newest first."""
        for at in reversed(range(len(messages))):
            parts = enumerate(messages[at].parts)
            said = (n for n, part in parts if isinstance(part, UserPromptPart) and not self._tool(messages[at], part))
            if (first := next(said, None)) is not None:
                yield at, first

    def _tool(self, message: ModelMessage, part: UserPromptPart) -> str | None:
        """The tool whose words these are. pydantic-ai sends a `ToolReturn`'s content as if it were the user's."""
        returns = (each for each in message.parts if isinstance(each, ToolReturnPart) and each.outcome == "success")
        names = [each.tool_name for each in returns if each.tool_name not in self._output_tools]
        return names[-1] if names and part.content != self._ctx.prompt else None

    def _between(self, messages: Sequence[ModelMessage], start: Place, end: Place | None = None) -> list[ModelMessage]:
        """Copies without the instructions that each request repeats, and with a tool's words marked as its own."""
        end = end or (len(messages), 0)
        kept: list[ModelMessage] = []
        for at, message in enumerate(messages[start[0] : end[0] + 1], start[0]):
            parts: list[Any] = [part for n, part in enumerate(message.parts) if start <= (at, n) < end]
            for n, part in enumerate(parts):
                if isinstance(part, UserPromptPart) and (tool := self._tool(message, part)):
                    parts[n] = ToolReturnPart(tool, part.content, tool_call_id="")
            if parts:
                kept.append(message if isinstance(message, ModelResponse) else ModelRequest(parts))
        return kept


def _instruction_parts(request: ModelRequestContext) -> list[InstructionPart]:
    return request.model_request_parameters.instruction_parts or []


def _last_response(messages: Sequence[ModelMessage]) -> ModelResponse | None:
    return next((each for each in reversed(messages) if isinstance(each, ModelResponse)), None)


def _described(error: BaseException) -> str:
    return "\nCaused by ".join(f"{type(each).__name__}: {each}" for each in (error, error.__cause__) if each)


def _as_text(value: object) -> str:
    return (value or "") if isinstance(value, str | None) else json.dumps(to_plain(value), ensure_ascii=False)
