"""Where the tools on this machine keep their histories."""

import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from threadd.apps.importer.sources import Location


def usual_places() -> dict[Location, str]:
    """The places at which known programs have a history here, and each one's program."""
    return {place: program for program, place in _candidates() if os.path.exists(place.path)}


def _candidates() -> Iterator[tuple[str, Location]]:
    home = Path.home()
    claude = _variable("CLAUDE_CONFIG_DIR") or home / ".claude"
    yield "Claude Code", _place(claude / "projects")

    codex = _variable("CODEX_HOME") or home / ".codex"
    yield "Codex", _place(codex / "sessions")
    yield "Codex", _place(codex / "archived_sessions")

    yield "kodelet", _place((_variable("KODELET_BASE_PATH") or home / ".kodelet") / "storage.db")

    # OpenCode follows XDG on every system, and has a database for each channel of releases.
    opencode = (_variable("XDG_DATA_HOME") or home / ".local" / "share") / "opencode"
    named = _variable("OPENCODE_DB")
    for database in [opencode / named] if named else sorted(opencode.glob("opencode*.db")):
        yield "OpenCode", _place(database)
    yield "OpenCode", _place(opencode / "storage" / "session")

    gemini = (_variable("GEMINI_CLI_HOME") or home) / ".gemini"
    yield "Gemini CLI", _place(gemini / "tmp", "*/chats")

    yield "Cursor", _place(home / ".cursor" / "projects", "*/agent-transcripts")

    copilot = _variable("COPILOT_HOME") or home / ".copilot"
    yield "Copilot CLI", _place(copilot / "session-state", "*/events.jsonl", "*.jsonl")

    editors = _variable("VSCODE_APPDATA") or platformdirs.user_config_path(roaming=True)
    users = [editors / name / "User" for name in ("Code", "Code - Insiders", "VSCodium")]
    if portable := _variable("VSCODE_PORTABLE"):
        users.append(portable / "user-data" / "User")
    for user in users:
        yield "Copilot in VS Code", _place(user / "workspaceStorage", "*/chatSessions")
        yield "Copilot in VS Code", _place(user / "globalStorage" / "emptyWindowChatSessions")

    pi = _variable("PI_CODING_AGENT_DIR") or home / ".pi" / "agent"
    yield "pi", _place(_variable("PI_CODING_AGENT_SESSION_DIR") or pi / "sessions")

    openclaw = _variable("OPENCLAW_STATE_DIR") or (_variable("OPENCLAW_HOME") or home) / ".openclaw"
    yield "OpenClaw", _place(openclaw / "agents", "*/sessions", "*/agent/openclaw-agent.sqlite")

    hermes = _variable("HERMES_HOME") or home / ".hermes"
    for database in (hermes / "state.db", *sorted(hermes.glob("profiles/*/state.db"))):
        yield "Hermes", _place(database)


def _variable(name: str) -> Path | None:
    value = os.environ.get(name, "").strip()
    return Path(os.path.expanduser(value)) if value else None


def _place(path: Path, *within: str) -> Location:
    return Location(str(path), within)
