"""A session store for the Claude Agent SDK."""

# ruff: noqa: E402
from threadd.integrations._shared import require

require("claude_agent_sdk", "claude-agent")

from threadd.integrations.claude_agent.store import ThreaddSessionStore

__all__ = ["ThreaddSessionStore"]
