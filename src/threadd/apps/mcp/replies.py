"""Builds replies of bounded size. They are JSON, so stored text cannot pose as reply fields."""

from bisect import bisect_right
from datetime import datetime
from typing import Any

from threadd.aio import ThreadInfo
from threadd.common import jsontext

# About 5,000 tokens of English.
REPLY_BYTES = 20_000
_NAME_BYTES = 200
_SUMMARY_BYTES = 400

Reply = dict[str, Any]


def encoded(value: object) -> str:
    return jsontext.dumps_plain(value, default=_time)


def size(value: object) -> int:
    return len(encoded(value).encode())


def start_of(text: str, room: int) -> str:
    """The longest prefix of the text that takes at most `room` bytes in a reply."""
    lengths = range(1, min(len(text), room) + 1)
    return text[: bisect_right(lengths, room, key=lambda length: size(text[:length]))]


def shortened(text: str, room: int = _NAME_BYTES) -> str:
    start = start_of(text, room)
    return text if start == text else start + "…"


def without_blanks(**fields: Any) -> Reply:
    return {name: value for name, value in fields.items() if value not in ("", None, [])}


def next_call(tool: str, **arguments: Any) -> Reply:
    """Describe the tool call that fetches what a reply leaves out."""
    return {"tool": tool, "arguments": without_blanks(**arguments)}


def heading(info: ThreadInfo) -> Reply:
    """Summarize a thread. Its fingerprint names it, since an id can be long."""
    return without_blanks(
        thread=info.fingerprint,
        id=shortened(info.id),
        title=shortened(info.title or info.first_message),
        summary=shortened(info.summary, _SUMMARY_BYTES),
        cwd=shortened(info.cwd),
        updated_at=info.updated_at,
        turn_count=info.turn_count,
        forked_from=shortened(info.lineage.source_id) if info.lineage else None,
    )


def _time(value: datetime) -> str:
    return value.isoformat(timespec="seconds")
