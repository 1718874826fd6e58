"""Standard input and output, and streamable HTTP."""

import asyncio
import hmac
import ipaddress
import logging
import socket
from collections.abc import Sequence

import uvicorn
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ace.errors import InputError
from ace.mcp.server import build_server
from ace.mcp.settings import MAX_REQUEST_BYTES, Settings

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


def serve_stdio(settings: Settings) -> None:
    """Until the client closes standard input. The SDK sends whatever else is printed to standard error."""

    async def serve() -> None:
        server = build_server(settings)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(serve())


def serve_http(
    settings: Settings, host: str = "127.0.0.1", port: int = 8000, allowed_hosts: Sequence[str] = ()
) -> None:
    """At `/mcp`, until a signal. Requests must name `host`, loopback or one of `allowed_hosts`."""
    if settings.token is None and not _is_loopback(host):
        raise InputError(f"The server did not start: other machines could reach {host}. Set ACE_MCP_TOKEN to a secret.")
    name = f"[{host}]" if ":" in host else host
    hosts = [f"{each}{ports}" for each in (*_LOOPBACK_NAMES, name, *allowed_hosts) for ports in ("", ":*")]
    origins = [f"{scheme}://{each}" for each in hosts for scheme in ("http", "https")]
    app: ASGIApp = build_server(settings).streamable_http_app(
        stateless_http=True,  # a session is named in each call, so the transport keeps none
        json_response=True,
        max_request_body_size=2 * MAX_REQUEST_BYTES,
        transport_security=TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins),
    )
    if settings.token:
        app = _with_token(app, settings.token.get_secret_value())
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {name}:{port}: {error.strerror}. Give another --host or --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        logging.getLogger("ace").info("Serving MCP at http://%s:%d/mcp", name, listener.getsockname()[1])
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10, ws="none")
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _with_token(app: ASGIApp, token: str) -> ASGIApp:
    refusal = PlainTextResponse("Send the server's token as a bearer token.", 401, {"WWW-Authenticate": "Bearer"})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), token.encode()):
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
