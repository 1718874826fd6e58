"""The protocol's side of the tools: the guards, the threads and the replies."""

import asyncio
import json
import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import ValidationError

from ace.mcp.errors import ToolError, invalid, tool_error
from ace.mcp.requests import Request
from ace.mcp.sessions import Session, Sessions
from ace.mcp.settings import MAX_REQUEST_BYTES, Settings
from ace.mcp.shared import NO_MODEL, Shared
from ace.mcp.tools import TOOLS, Reply, Tool
from ace.text import clip
from ace_pipeline import CancellationToken, cancel_token_var

T = TypeVar("T")

_THREADS = 256  # for each kind of tool, so that reads never queue behind model calls
_INSTRUCTIONS = (
    "ACE keeps lessons from earlier runs. Call ace_prompt before a task, and ace_trace_record after one in which "
    "something failed or the user corrected you. Leave session_id out to use this project's lessons."
)

logger = logging.getLogger("ace")


def build_server(settings: Settings | None = None) -> Server[Any]:
    """The SDK's low-level server, since its high-level one puts words of its own before an error's JSON."""
    shared = Shared(settings or Settings.from_env())
    if problem := shared.store_problem():
        logger.error(problem)
    if shared.model is None:
        logger.warning("%s Until then, skills are served and traces are recorded.", NO_MODEL)
    calls = _Calls(shared)
    listing = types.ListToolsResult(tools=[_describe(name, tool) for name, tool in TOOLS.items()])

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return listing

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        is_http = context.request is not None
        users = shared.project.users or ("strangers" if is_http else "trusted")
        try:
            reply, failed = await calls.answer(params.name, params.arguments or {}, users == "trusted"), False
        except ToolError as error:
            reply, failed = error.to_dict(), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=json.dumps(reply))], is_error=failed)

    return Server(
        "ace-mcp-server",
        version=version("ace-engine-core"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _describe(name: str, tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.kind == "reads", destructive_hint=tool.kind == "files")
    schema = tool.request.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        """Some clients' models cannot follow references."""
        if isinstance(node, dict) and "$ref" in node:
            return inline(definitions[node["$ref"].rpartition("/")[2]])
        if isinstance(node, dict):
            return {key: inline(value) for key, value in node.items() if key != "title"}
        return [inline(item) for item in node] if isinstance(node, list) else node

    return types.Tool(name=name, description=tool.run.__doc__, input_schema=inline(schema), annotations=hints)


class _Calls:
    def __init__(self, shared: Shared) -> None:
        self._settings, self._project_book = shared.settings, shared.book_name
        self._sessions = Sessions(shared)
        self._threads = {tool.kind: anyio.CapacityLimiter(_THREADS) for tool in TOOLS.values()}

    async def answer(self, name: str, arguments: dict[str, Any], is_trusted: bool) -> Reply:
        tool, request = self._admit(name, arguments)
        if is_trusted:
            request.trust()
        with self._sessions.using(request.session_id or self._project_book) as session:
            if tool.before:
                await self._in_thread(tool, tool.before, session, request)
            if tool.kind == "learns":
                reply = await self._learn(tool, session, request)
            else:
                reply = await self._in_thread(tool, tool.run, session, request)
        return {"session_id": session.name, **reply}

    def _admit(self, name: str, arguments: dict[str, Any]) -> tuple[Tool, Request]:
        if (tool := TOOLS.get(name.replace(".", "_"))) is None:
            name = clip(name, 100)
            raise ToolError("UNKNOWN_TOOL", f"There is no tool {name}. There are: {', '.join(TOOLS)}.", tool_name=name)
        if self._settings.safe_mode and tool.kind not in ("reads", "asks"):
            raise ToolError("FORBIDDEN_IN_SAFE_MODE", f"{name} is blocked by ACE_MCP_SAFE_MODE.", tool_name=name)
        if tool.kind == "files" and not self._settings.allow_save_load:
            raise ToolError("SAVE_LOAD_DISABLED", f"{name} is blocked by ACE_MCP_ALLOW_SAVE_LOAD.", tool_name=name)
        if (size := len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace"))) > MAX_REQUEST_BYTES:
            message = f"The request has {size:,} bytes, past the limit of {MAX_REQUEST_BYTES:,}. Shorten it."
            raise ToolError("VALIDATION_ERROR", message, byte_count=size, max_request_bytes=MAX_REQUEST_BYTES)
        try:
            return tool, tool.request.model_validate(arguments)
        except ValidationError as error:
            raise invalid(error) from None

    async def _learn(self, tool: Tool, session: Session, request: Request) -> Reply:
        """One call at a time in a session, so that its counts are that call's and it holds only one thread."""
        seconds = self._settings.learn_timeout_seconds
        try:
            async with asyncio.timeout(seconds), session.learning:
                return await self._in_thread(tool, tool.run, session, request)
        except TimeoutError:
            message = f"Learning was stopped after {seconds:g} seconds. What was recorded waits in the session's inbox."
            raise ToolError("TIMEOUT", message, timeout_seconds=seconds) from None

    async def _in_thread(self, tool: Tool, work: Callable[[Session, Any], T], session: Session, request: Request) -> T:
        """A call that is cancelled, by the client or the clock, takes its model requests with it."""
        token = CancellationToken()

        def guarded() -> T:
            cancel_token_var.set(token)
            try:
                return work(session, request)
            except ToolError:
                raise
            except Exception as error:
                raise tool_error(error) from error

        try:
            return await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True, limiter=self._threads[tool.kind])
        except asyncio.CancelledError:
            token.cancel()
            raise
