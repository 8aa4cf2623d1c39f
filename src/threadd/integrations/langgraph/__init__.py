"""LangGraph's checkpointer and store, and a callback for drafts, on threadd."""

from threadd.integrations._shared import require

require("langgraph.graph", "langgraph")

from threadd.integrations.langgraph.drafts import ThreaddDrafts  # noqa: E402
from threadd.integrations.langgraph.saver import ThreaddSaver  # noqa: E402
from threadd.integrations.langgraph.store import ThreaddStore  # noqa: E402

__all__ = ["ThreaddDrafts", "ThreaddSaver", "ThreaddStore"]
