"""`ReplayingAgent`: the agent's model, asked once more at one step of a logged run. No tool is ever run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pydantic import Field, create_model
from pydantic_ai import Agent, messages as chat
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from ace.evaluation.stepped_run import Step, SteppedRun
from ace.providers.asking import structured
from ace.providers.job import JobKind
from ace.providers.loop import run_sync
from ace.roles.role import Role
from ace.traces import Event, Other, Said, Thought, ToolCall, ToolResult
from ace.traces.plain import as_text, unpacked

_MOST_TOOLS = 128  # which OpenAI takes
_NOTHING = "(nothing)"
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}


class ReplayingAgent(Role):
    name = "agent"

    @property
    def job_kind(self) -> JobKind:
        return JobKind(self.name, is_learning=False)

    def act(self, instructions: str, step: Step, tools: Sequence[ToolDefinition]) -> tuple[Event, ...]:
        """What the model now says and calls."""

        async def attempt(model: Model, has_tools: bool) -> chat.ModelResponse:
            messages = list(_messages(step.before if has_tools else map(_as_speech, step.before)))
            if instructions:
                messages.insert(0, chat.ModelRequest([chat.SystemPromptPart(instructions)]))
            if step.calls and not has_tools:
                return await self._call_as_json(messages, tools, model)
            parameters = ModelRequestParameters(function_tools=list(tools) if has_tools else [])
            return await model.request(messages, self.model_settings, parameters)

        response = run_sync(self.with_model(attempt))
        names = {_valid_name(call.name): call.name for call in step.calls}
        calls = (ToolCall(names.get(each.tool_name, each.tool_name), each.args) for each in response.tool_calls)
        return (*([Said("agent", response.text)] if response.text else []), *calls)

    async def _call_as_json(
        self, messages: list[chat.ModelMessage], tools: Sequence[ToolDefinition], model: Model
    ) -> chat.ModelResponse:
        """Asked for free text, a model with no tools only talks about the call that it would make."""
        known = {key: value for tool in tools for key, value in tool.parameters_json_schema["properties"].items()}
        shape: Any = create_model(
            "Call",
            tool=(str, Field(json_schema_extra={"enum": [tool.name for tool in tools]})),
            arguments=(dict[str, Any], Field(json_schema_extra={"properties": known, "additionalProperties": False})),
        )
        agent = Agent(name=self.name, output_type=structured(shape, model), model_settings=self.model_settings)
        call: Any = (await agent.run(message_history=messages, model=model)).output
        return chat.ModelResponse([chat.ToolCallPart(call.tool, call.arguments)])


def tools_of(runs: Iterable[SteppedRun]) -> list[ToolDefinition]:
    """Logs seldom keep a tool's definition, so each gets the arguments with which these runs called it."""
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    for run in runs:
        for call in (event for event in (*run.trace.previous_turn, *run.trace.events) if isinstance(event, ToolCall)):
            seen[_valid_name(call.name)].append(_arguments(call))
    return [
        ToolDefinition(name=name, parameters_json_schema=_schema(arguments), strict=False)
        for name, arguments in list(seen.items())[:_MOST_TOOLS]
    ]


def _schema(values: list[Any]) -> dict[str, Any]:
    """The type of the first of `values` that is not null, with all that the others of that type hold."""
    kind = next((type(value) for value in values if value is not None), str)
    alike: list[Any] = [value for value in values if type(value) is kind]
    if kind is dict:
        keys = dict.fromkeys(key for value in alike for key in value)
        return {"type": "object", "properties": {key: _schema([value.get(key) for value in alike]) for key in keys}}
    if kind is list:
        return {"type": "array", "items": _schema([item for value in alike for item in value])}
    return {"type": _JSON_TYPES.get(kind, "string")}


def _arguments(call: ToolCall) -> dict[str, Any]:
    given = unpacked(call.arguments)
    return given if isinstance(given, dict) else {"input": given} if given else {}


def _valid_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "tool"


def _as_speech(event: Event) -> Event:
    """For a model that takes no tools."""
    if isinstance(event, ToolCall):
        return Said("agent", as_text({"tool": _valid_name(event.name), "arguments": _arguments(event)}))
    return Said("user", f"{event.name} returned: {event.text}") if isinstance(event, ToolResult) else event


def _text(event: Said | ToolResult | Thought | Other | None) -> str:
    return event.text if event and event.text.strip() else _NOTHING


def _messages(events: Iterable[Event]) -> Iterator[chat.ModelMessage]:
    """Logs have what providers refuse: a call with no result, a repeated id, empty text, and the agent first."""
    unanswered: list[tuple[ToolCall, chat.ToolCallPart]] = []
    for number, (is_agents, group) in enumerate(groupby(events, lambda event: event.speaker == "agent")):
        own = list(group)
        if is_agents:
            if not number:
                yield chat.ModelRequest([chat.UserPromptPart(_NOTHING)])
            calls = [event for event in own if isinstance(event, ToolCall)]
            parts = [
                chat.ToolCallPart(_valid_name(call.name), _arguments(call), f"call{number:03d}{at:02d}")
                for at, call in enumerate(calls)
            ]
            unanswered = list(zip(calls, parts, strict=True))
            yield chat.ModelResponse([*(chat.TextPart(_text(each)) for each in own if isinstance(each, Said)), *parts])
            continue
        returns = []
        for call, part in unanswered:
            result = next((e for e in own if isinstance(e, ToolResult) and e.call_id == call.call_id), None)
            own = [event for event in own if event is not result]
            returns.append(chat.ToolReturnPart(part.tool_name, _text(result), part.tool_call_id))
        yield chat.ModelRequest(
            [*returns, *(chat.UserPromptPart(_text(e)) for e in own if not isinstance(e, ToolCall))]
        )
        unanswered = []
