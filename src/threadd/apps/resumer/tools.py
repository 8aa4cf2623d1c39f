"""The tools whose sessions can be resumed, and those that have no command for it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from threadd import v1
from threadd.apps.resumer import claude_code, codex
from threadd.apps.resumer.model import Session, Tool, folder
from threadd.common import jsontext
from threadd.formats.files import values

_WORD = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]*")


def _copilot_log(id: str) -> Path:
    return folder("COPILOT_HOME", ".copilot") / "session-state" / id / "events.jsonl"


def _gemini() -> Path:
    return folder("GEMINI_CLI_HOME", "") / ".gemini"


def _gemini_files(id: str) -> Iterator[Path]:
    return _gemini().glob(f"tmp/*/chats/session-*-{id[:8]}.json*")


def _gemini_path(session: Session) -> Path:
    # Gemini CLI names a project when it first meets it, and then takes over the folder that has
    # the directory's hash, as its older versions had.
    project = hashlib.sha256(bytes(Path(session.cwd))).hexdigest()
    with suppress(FileNotFoundError):
        registry = _gemini() / "projects.json"
        known = jsontext.loads(registry.read_bytes(), str(registry))
        if _WORD.fullmatch(name := values.label(known.get("projects"), session.cwd)):
            project = name
    file = f"session-{session.started:%Y-%m-%dT%H-%M}-{session.id[:8]}.jsonl"
    return _gemini() / "tmp" / project / "chats" / file


def _pi_folder(project: str) -> Path:
    """The folder of a project's sessions. One that the user has set holds those of all projects."""
    usual = folder("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions" / project
    return folder("PI_CODING_AGENT_SESSION_DIR", usual)


def _pi_path(session: Session) -> Path:
    project = re.sub(r"[/\\:]", "-", session.cwd.removeprefix("/"))
    started = re.sub("[:.]", "-", session.timestamp)
    return _pi_folder(f"--{project}--") / f"{started}_{session.id}.jsonl"


_ALL = (
    claude_code.TOOL,
    codex.TOOL,
    Tool(
        "copilot-cli",
        "Copilot CLI",
        ("copilot", "--resume={id}"),
        _WORD,
        files=lambda id: filter(Path.exists, [_copilot_log(id)]),
        path=lambda session: _copilot_log(session.id),
    ),
    Tool("copilot-vscode", "Copilot in VS Code"),
    Tool("cursor", "Cursor", ("cursor-agent", "--resume", "{id}")),
    Tool(
        "gemini-cli",
        "Gemini CLI",
        ("gemini", "--resume", "{id}"),
        # Gemini CLI takes a number, or `latest`, for a place in its list of sessions.
        re.compile(r"[0-9A-Za-z]+(-[0-9A-Za-z]+)+"),
        files=_gemini_files,
        path=_gemini_path,
        is_by_project=True,
    ),
    Tool("hermes", "Hermes", ("hermes", "--resume", "{id}"), _WORD),
    # `openclaw resume` takes the key of a channel's current session, and no session's id.
    Tool("openclaw", "OpenClaw"),
    Tool("opencode", "OpenCode", ("opencode", "--session", "{id}"), _WORD),
    Tool(
        "pi",
        "pi",
        ("pi", "--session", "{id}"),
        _WORD,
        files=lambda id: _pi_folder("").rglob(f"*_{id}.jsonl"),
        path=_pi_path,
        is_by_project=True,
    ),
)
_BY_NAME = {tool.name: tool for tool in _ALL}
# The tools for which a new session can be written, and in which any thread can therefore go on.
TARGETS = {tool.name: tool for tool in _ALL if tool.writer}


def of(thread: v1.Thread) -> Tool | None:
    """The tool that the thread, or the one that it was forked from, came from."""
    return next((_BY_NAME[tag] for tag in thread.tags if tag in _BY_NAME), None)
