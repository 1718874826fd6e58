"""The MCP server. It needs the `mcp` extra."""

from ace.mcp.server import build_server
from ace.mcp.settings import Settings
from ace.mcp.transports import serve_http, serve_stdio

__all__ = ["Settings", "build_server", "serve_http", "serve_stdio"]
