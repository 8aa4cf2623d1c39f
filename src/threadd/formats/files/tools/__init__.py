"""Readers of the histories of coding tools. Claude Code's and Codex's are one folder up."""

from threadd.formats.files.model import Conversation, Format
from threadd.formats.files.tools import (
    copilot_cli,
    copilot_vscode,
    cursor,
    gemini_cli,
    hermes,
    opencode,
    pi,
)

FORMATS: list[Format] = [
    copilot_cli.FORMAT,
    copilot_vscode.FORMAT,
    cursor.FORMAT,
    gemini_cli.FORMAT,
    hermes.FORMAT,
    opencode.FORMAT,
    pi.FORMAT,
    pi.OPENCLAW_FORMAT,
]


def missing(session: Conversation) -> set[str]:
    """Which of "usage" and "times" a whole session has none of."""
    turns = session.turns
    has_usage = session.usage or any(turn.usage.ByteSize() for turn in turns)
    lacks = {
        "usage": not has_usage and any(turn.role == "assistant" for turn in turns),
        "times": turns and not any(turn.HasField("created_at") for turn in turns),
    }
    return {name for name, is_missing in lacks.items() if is_missing}
