"""Where Codex keeps a session, and the records of a new one."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from threadd import v1
from threadd._version import __version__
from threadd.apps.resumer.model import Session, Tool, Writer, folder
from threadd.formats.files import codex, values
from threadd.formats.messages.fields import Json

# Matches what a tool inserts in the user's role, which should not become the session's title.
_WRAPPED = re.compile(r"\s*(<[a-z]+[_-][a-z_ -]+>|# AGENTS\.md instructions)")
_EVENTS = {"user": "user_message", "assistant": "agent_message"}
_FOLDERS = ("sessions", "archived_sessions")


def _home() -> Path:
    return folder("CODEX_HOME", ".codex")


def _files(id: str) -> Iterator[Path]:
    for name in _FOLDERS:
        yield from (_home() / name).rglob(f"rollout-*{id}*.jsonl*")


def _path(session: Session) -> Path:
    """Codex looks for a session that it has known only where it was. It finds others anywhere."""
    for path in _recorded_paths(session.id):
        if any(path.resolve().is_relative_to((_home() / name).resolve()) for name in _FOLDERS):
            return path
    name = f"{session.started:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
    return _home() / "sessions" / name


def _recorded_paths(id: str) -> Iterator[Path]:
    """Each version of the schema has a database of its own. The one in use comes first."""
    databases = folder("CODEX_SQLITE_HOME", _home()).glob("state_*.sqlite")
    for file in sorted(databases, key=lambda file: file.stat().st_mtime_ns, reverse=True):
        uri = f"{file.as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
            for (path,) in database.execute("SELECT rollout_path FROM threads WHERE id = ?", [id]):
                yield Path(path.removesuffix(".zst"))


def _bases(turns: Iterable[v1.Turn]) -> Iterator[str]:
    """After a fork or an undo, Codex starts a file that points into the earlier one."""
    for turn in turns:
        if turn.native.format == codex.NAME and b'"history_base"' in turn.native.data:
            payload = values.record_of(turn).get("payload")
            if isinstance(payload, dict) and (base := payload.get("history_base")):
                yield values.label(base, "thread_id")


def _records(session: Session, request: Json, with_system: bool) -> Iterator[Json]:
    def record(kind: str, payload: Json) -> Json:
        return {"timestamp": session.timestamp, "type": kind, "payload": payload}

    meta = {"id": session.id, "timestamp": session.timestamp, "cwd": session.cwd, "source": "cli"}
    yield record("session_meta", meta | {"originator": "threadd", "cli_version": __version__})
    for item in map(_item, request["input"]):
        role = item.get("role")
        # Codex stores nothing with OpenAI, so reasoning that is only an id would be refused.
        is_lost = item["type"] == "reasoning" and not item.get("encrypted_content")
        if is_lost or (role == "developer" and not with_system):
            continue
        yield record("response_item", item)
        # Items go to the model, and events to the screen and the list of sessions.
        if role in _EVENTS and not _WRAPPED.match(text := _text(item)):
            yield record("event_msg", {"type": _EVENTS[role], "message": text})
    if session.title:
        named = {"thread_id": session.id, "thread_name": session.title}
        yield record("event_msg", {"type": "thread_name_updated", **named})


def _item(item: Json) -> Json:
    """Codex silently skips an item that takes one of the API's shortcuts, or that has a file."""
    item = values.without(item, "id", "status") | {"type": item.get("type") or "message"}
    if item["type"] == "message":
        role = "developer" if item["role"] == "system" else item["role"]
        text_type = "output_text" if role == "assistant" else "input_text"
        return item | {"role": role, "content": _blocks(item["content"], text_type)}
    if item["type"].endswith("_call_output") and isinstance(item.get("output"), list):
        return item | {"output": _blocks(item["output"], "input_text")}
    return item


def _blocks(content: Any, text_type: str) -> list[Json]:
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return [
        block
        if block["type"] == "input_image" and block.get("image_url")
        else {"type": text_type, "text": _words(block)}
        for block in content
    ]


def _words(block: Json) -> str:
    for key in ("text", "refusal"):
        if isinstance(text := block.get(key), str):
            return text
    return f"[{values.label(block, 'filename', 'file_url') or 'A file'} was attached here.]"


def _text(message: Json) -> str:
    return "\n".join(block["text"] for block in message["content"] if "text" in block)


TOOL = Tool(
    codex.NAME,
    "Codex",
    ("codex", "resume", "{id}"),
    files=_files,
    path=_path,
    writer=Writer("openai-responses", _records),
    bases=_bases,
)
