"""Readers of the histories of coding tools. Claude Code's and Codex's are one folder up."""

from threadd.formats.files.model import Format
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
