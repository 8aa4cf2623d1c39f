"""Where Claude Code keeps a session, and the records of a new one."""

import re
import string
import struct
import unicodedata
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from threadd.apps.resumer.model import Session, Tool, Writer, folder
from threadd.formats.files import claude_code, values
from threadd.formats.messages.fields import Json

_LONGEST_PROJECT = 200
_BASE_36 = string.digits + string.ascii_lowercase
# Claude Code's name for a reply that it did not pay for. With no usage, none is counted again.
_UNBILLED = {"model": "<synthetic>", "usage": {"input_tokens": 0, "output_tokens": 0}}


def _projects() -> Path:
    return folder("CLAUDE_CONFIG_DIR", ".claude") / "projects"


def _files(id: str) -> Iterator[Path]:
    return _projects().glob(f"*/{id}.jsonl")


def _path(session: Session) -> Path:
    return _projects() / _project(session.cwd) / f"{session.id}.jsonl"


def _project(cwd: str) -> str:
    """The folder for a directory. Claude Code makes its name from UTF-16 code units."""
    data = unicodedata.normalize("NFC", cwd).encode("utf-16-le", "surrogatepass")
    units = [unit for (unit,) in struct.iter_unpack("<H", data)]
    name = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_PROJECT:
        return name
    # A longer name is cut, and ends in the size of Java's string hash, in base 36.
    hashed = 0
    for unit in units:
        hashed = (31 * hashed + unit) % 2**32
    size, digits = min(hashed, 2**32 - hashed), ""
    while size:
        size, digit = divmod(size, 36)
        digits = _BASE_36[digit] + digits
    return f"{name[:_LONGEST_PROJECT]}-{digits or 0}"


def _records(session: Session, request: Json, with_system: bool) -> Iterator[Json]:
    entries = [_entry(message) for message in request["messages"]]
    if with_system and (system := request.get("system")):
        # A transcript has no system prompt. A meta message is sent, but not shown.
        entries.insert(0, _entry({"role": "user", "content": system}) | {"isMeta": True})
    shared = {"sessionId": session.id, "cwd": session.cwd, "timestamp": session.timestamp}
    parent = None
    for entry in entries:
        own = str(uuid.uuid4())
        yield {"parentUuid": parent, "isSidechain": False, **entry, "uuid": own, **shared}
        parent = own
    if session.title:
        yield {"type": "custom-title", "customTitle": session.title, "sessionId": session.id}


def _entry(message: Json) -> Json:
    role, content = message["role"], _unmarked(message["content"])
    if role != "assistant":
        return {"type": "user", "message": {"role": "user", "content": content}}
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    reply = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": role, "content": blocks}
    return {"type": role, "message": reply | _UNBILLED}


def _unmarked(content: Any) -> Any:
    """Drop the cache marks, because Claude Code adds its own and the API takes only four."""
    if not isinstance(content, list):
        return content
    blocks = [values.without(block, "cache_control") for block in content]
    for block in blocks:
        if block.get("type") == "tool_result" and "content" in block:
            block["content"] = _unmarked(block["content"])
    return blocks


TOOL = Tool(
    claude_code.NAME,
    "Claude Code",
    ("claude", "--resume", "{id}"),
    files=_files,
    path=_path,
    is_by_project=True,
    writer=Writer("anthropic", _records),
)
