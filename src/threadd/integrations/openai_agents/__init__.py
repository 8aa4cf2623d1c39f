"""A session for the OpenAI Agents SDK: one thread, with a turn for each item."""

from threadd.integrations._shared import require

require("agents", "openai-agents")

from threadd.integrations.openai_agents.session import ThreaddSession  # noqa: E402

__all__ = ["ThreaddSession"]
