"""A conversation store for Pydantic AI: a thread for each conversation, a turn for each message."""

from threadd.integrations._shared import require

require("pydantic_ai", "pydantic-ai")

from threadd.integrations.pydantic_ai.store import ThreaddConversationStore  # noqa: E402

__all__ = ["ThreaddConversationStore"]
