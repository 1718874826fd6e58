"""Claude Code as a runner's agent, through `claude-agent-sdk`."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from ace import (
    ACERunner,
    ACEStepContext,
    AdapterOptions,
    CancellationToken,
    InputError,
    ReflectorLike,
    RunnerOptions,
    SampleResult,
    SkillManagerLike,
    Step,
)
from ace.sessions import as_note
from ace_claude.hook import HOST
from ace_claude.standard_trace import standard_trace

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions, Message

StrPath = str | os.PathLike[str]

_LARGEST_MESSAGE = 64 * 1024 * 1024  # the SDK's own limit of 1 MB ends a run that reads an image


@dataclass
class ClaudeCodeResult:
    """`success` says that the run ended without an error, not that it was right.

    `messages` are the run's steps in the Messages API's form, and `execution_trace` is the same as text.
    """

    task: str
    success: bool
    output: str = ""
    execution_trace: str = ""
    returncode: int = 0
    error: str | None = None
    messages: list[dict[str, Any]] = field(default_factory=list)
    session_id: str | None = None
    cost_usd: float | None = None


class ClaudeCodeExecuteStep:
    """Run the task with the skills added to the system prompt. Only `allowed_tools` and `options` grant permissions."""

    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"trace", "injected_skill_ids"})

    def __init__(
        self,
        working_dir: StrPath | None = None,
        timeout: float = 600,
        model: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        *,
        options: "ClaudeAgentOptions | None" = None,
    ) -> None:
        try:
            from claude_agent_sdk import ClaudeAgentOptions
        except ImportError as error:
            raise InputError('ClaudeCode needs claude-agent-sdk. Run: pip install "ace-claude[code]"') from error
        base = options or ClaudeAgentOptions()
        if isinstance(base.system_prompt, dict) and base.system_prompt["type"] == "file":
            raise InputError("Skills cannot be added to a system prompt in a file. Pass its text instead.")
        # The runner learns from this run, so neither the hooks nor a later import may see it.
        is_kept = base.resume or base.continue_conversation or base.session_id or base.session_store
        self.timeout = timeout
        self.options = replace(
            base,
            cwd=os.fspath(working_dir) if working_dir else base.cwd,
            model=model or base.model,
            allowed_tools=[*base.allowed_tools, *(allowed_tools or ())],
            env={**base.env, HOST.switch: "off"},
            extra_args=base.extra_args if is_kept else {**base.extra_args, "no-session-persistence": None},
            max_buffer_size=base.max_buffer_size or _LARGEST_MESSAGE,
        )

    async def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        from claude_agent_sdk import ClaudeSDKError, CLIConnectionError, query

        from ace.traces import render, to_plain

        task = ctx.task()
        skills = await asyncio.to_thread(ctx.skills_for, task)
        options = replace(self.options, system_prompt=_with_skills(self.options.system_prompt, skills))
        result = ClaudeCodeResult(task, success=False)
        run = cast("AsyncGenerator[Message, None]", query(prompt=task, options=options))
        try:
            async with aclosing(run), asyncio.timeout(self.timeout):
                async for message in run:
                    _take(message, result)
        except TimeoutError:
            result.success, result.error = False, f"Claude Code was stopped after {self.timeout:g} seconds."
        except CLIConnectionError:
            raise  # it never started, so there is no run to learn from
        except ClaudeSDKError as error:
            result.success, result.error = False, result.error or str(error)
            result.returncode = getattr(error, "exit_code", None) or 1
        if not result.success:
            result.error, result.returncode = result.error or "Claude Code gave no result.", result.returncode or 1
        result.execution_trace = await asyncio.to_thread(render, to_plain(result.messages))
        return ctx.with_result(result, skills)


def _with_skills(prompt: Any, skills: str) -> Any:
    prompt = {"type": "preset", "preset": "claude_code"} if prompt is None else prompt
    if not skills:
        return prompt
    if isinstance(prompt, str):
        return f"{prompt}\n\n{skills}".lstrip()
    key = "append" if prompt["type"] == "preset" else "prompt"
    return {**prompt, key: _with_skills(prompt.get(key, ""), skills)}


def _take(message: "Message", result: ClaudeCodeResult) -> None:
    import claude_agent_sdk as sdk

    kinds = {
        sdk.TextBlock: "text",
        sdk.ThinkingBlock: "thinking",
        sdk.ToolUseBlock: "tool_use",
        sdk.ToolResultBlock: "tool_result",
    }
    if isinstance(message, sdk.ResultMessage):
        result.success, result.session_id = not message.is_error, message.session_id
        result.cost_usd = message.total_cost_usd
        if message.is_error:
            result.error = message.result or "; ".join(message.errors or ()) or message.subtype
        else:
            result.output, result.error = message.result or "", None
    elif isinstance(message, sdk.AssistantMessage | sdk.UserMessage) and not getattr(message, "error", None):
        blocks = [sdk.TextBlock(message.content)] if isinstance(message.content, str) else message.content
        content = [{"type": kinds.get(type(block), type(block).__name__), **vars(block)} for block in blocks]
        role = "assistant" if isinstance(message, sdk.AssistantMessage) else "user"
        if role == "user":  # the task is not among these: they are a skill's text, a hook's or a subagent's prompt
            content = [each | {"text": as_note(each["text"])} if each["type"] == "text" else each for each in content]
        subagent = {"subagent": message.parent_tool_use_id} if message.parent_tool_use_id else {}
        result.messages.append({"role": role, "content": content, **subagent})


class ClaudeCodeToTrace:
    requires = frozenset({"trace"})
    provides = frozenset({"trace"})

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        result = ctx.trace
        if not isinstance(result, ClaudeCodeResult):
            raise TypeError(f"ClaudeCodeToTrace takes a ClaudeCodeResult, not {type(result).__name__}.")
        steps = {"messages": result.messages} if result.messages else {"reasoning": result.execution_trace}
        return ctx.replace(trace=standard_trace(ctx, result, steps))


class ClaudeCode(ACERunner):
    """Gives Claude Code each task, with the skills, and learns from the run. `model` is Claude Code's own."""

    @classmethod
    def from_roles(
        cls,
        *,
        reflector: ReflectorLike | Step,
        skill_manager: SkillManagerLike,
        working_dir: StrPath | None = None,
        timeout: float = 600,
        model: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        options: "ClaudeAgentOptions | None" = None,
        **learning: Unpack[RunnerOptions],
    ) -> Self:
        execute = ClaudeCodeExecuteStep(working_dir, timeout, model, allowed_tools, options=options)
        steps: list[Step] = [execute, ClaudeCodeToTrace()]
        return cls.from_steps(steps, reflector=reflector, skill_manager=skill_manager, **learning)

    @classmethod
    def from_model(
        cls,
        *,
        working_dir: StrPath | None = None,
        timeout: float = 600,
        model: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        options: "ClaudeAgentOptions | None" = None,
        **learning: Unpack[AdapterOptions],
    ) -> Self:
        """`ace_model` learns; else `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded."""
        execute = ClaudeCodeExecuteStep(working_dir, timeout, model, allowed_tools, options=options)
        return cls.from_steps([execute, ClaudeCodeToTrace()], **learning)

    def run(
        self,
        tasks: Iterable[Any],
        epochs: int = 1,
        *,
        wait: bool = True,
        workers: int = 1,
        cancel_token: CancellationToken | None = None,
    ) -> list[SampleResult]:
        return super().run(tasks, epochs, wait=wait, workers=workers, cancel_token=cancel_token)
