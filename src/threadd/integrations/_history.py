"""Reads a framework's messages from a thread to which other programs may also write."""

from collections.abc import Collection
from typing import Any, NamedTuple

import threadd.aio
from threadd import v1
from threadd.common import jsontext
from threadd.integrations._replaces import IsOwn, visible


class Tail(NamedTuple):
    """The last turns of a thread, and its head when they were read."""

    turns: list[v1.Turn]
    head: str
    # True if no earlier turn would be shown to the framework.
    is_whole: bool
    # The seq of the last turn that replaces others, if replacements were applied.
    fixed: int = 0


def json_bytes(value: Any) -> bytes:
    """JSON that `loads_plain` reads back equal, even with a NaN or a lone surrogate."""
    return jsontext.dumps_plain(value).encode(errors="backslashreplace")


def composite(*names: str) -> str:
    """Join names with slashes, escaped so that different names never give the same id."""
    return "/".join(name.replace("%", "%25").replace("/", "%2F") for name in names)


def prose(turn: v1.Turn) -> str:
    """The text of a turn, which is all that a framework sees of another program's turn."""
    if turn.role in ("tool", "event"):
        return ""
    return "\n".join(part.text for part in turn.parts if part.text)


async def read(
    db: threadd.aio.Client, thread_id: str, *, last: int | None = None, with_parts: bool = False
) -> Tail:
    """The `last` turns or all, whoever wrote them."""
    view = v1.View.VIEW_UNSPECIFIED if with_parts else v1.View.VIEW_NATIVE
    pages = await db.stream(v1.ReadRequest(thread_id=thread_id, last=last, view=view)).all()
    turns = [turn for page in pages for turn in page.turns]
    return Tail(turns, pages[0].head, len(turns) == pages[0].turn_count)


async def read_shown(
    db: threadd.aio.Client,
    thread_id: str,
    formats: Collection[str],
    limit: int | None = None,
    *,
    is_own: IsOwn | None = None,
) -> Tail:
    """The last `limit` of the turns that are in one of the framework's formats, or have prose.

    Given `is_own`, the turns that others replace are left out.
    """

    def has_replacements(turns: list[v1.Turn]) -> bool:
        return is_own is not None and any(turn.HasField("replaces") for turn in turns)

    tail = await read(db, thread_id, last=limit)
    if all(t.native.format in formats for t in tail.turns) and not has_replacements(tail.turns):
        return tail
    window = limit
    while True:
        tail = await read(db, thread_id, last=window, with_parts=True)
        turns = tail.turns
        if is_own and has_replacements(turns):
            tail = tail if tail.is_whole else await read(db, thread_id, with_parts=True)
            replacing = (turn.seq for turn in tail.turns if turn.HasField("replaces"))
            tail = tail._replace(fixed=max(replacing, default=0))
            turns = [entry.turn for entry in visible(tail.turns, is_own)]
        shown = [turn for turn in turns if turn.native.format in formats or prose(turn)]
        if limit is None or (tail.is_whole and len(shown) <= limit):
            return tail._replace(turns=shown)
        if len(shown) > limit:
            return tail._replace(turns=shown[-limit:], is_whole=False)
        window = 2 * len(tail.turns)
