"""An MCP server with which an agent recalls earlier conversations. It needs the extra `mcp`."""

from threadd.apps.mcp.server import build_server

__all__ = ["build_server"]
