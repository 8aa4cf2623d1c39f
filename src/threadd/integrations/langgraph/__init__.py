"""LangGraph's checkpointer and store, on threadd."""

from threadd.integrations._shared import require

require("langgraph.graph", "langgraph")

from threadd.integrations.langgraph.saver import ThreaddSaver  # noqa: E402
from threadd.integrations.langgraph.store import ThreaddStore  # noqa: E402

__all__ = ["ThreaddSaver", "ThreaddStore"]
