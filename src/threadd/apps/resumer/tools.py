"""The tools whose sessions can be resumed, and those that have no command for it."""

from threadd import v1
from threadd.apps.resumer import claude_code, codex
from threadd.apps.resumer.model import Tool

_TOOLS = {tool.name: tool for tool in (claude_code.TOOL, codex.TOOL)}
# The tools for which a new session can be written, and in which any thread can therefore go on.
TARGETS = {name: tool for name, tool in _TOOLS.items() if tool.writer}


def of(thread: v1.Thread) -> Tool | None:
    """The tool that the thread, or the one that it was forked from, came from."""
    return next((_TOOLS[tag] for tag in thread.tags if tag in _TOOLS), None)
