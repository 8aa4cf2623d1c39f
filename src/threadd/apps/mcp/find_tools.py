"""The tools that find threads."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from threadd.aio import Client, Hit
from threadd.apps.mcp import replies
from threadd.apps.mcp.replies import Reply

_SNIPPET_BYTES = 600


def _text(description: str, max_length: int = 256) -> Any:
    # The length is bounded because a reply repeats its arguments in the call for the next page.
    return Field(description=description, max_length=max_length)


Cwd = Annotated[str, _text("Only threads that ran in exactly this directory.", 512)]
Tag = Annotated[str, _text("Only threads with this tag.")]
Since = Annotated[datetime | None, Field(description="Only threads changed since this ISO time.")]
Before = Annotated[datetime | None, Field(description="Only threads last changed before it.")]
Limit = Annotated[int, Field(ge=1, le=100, description="At most this many threads.")]
Offset = Annotated[int, Field(ge=0, le=10**9, description="Skip this many threads first.")]


async def search_threads(
    db: Client,
    query: Annotated[str, _text('Words, "phrases", prefix*, -exclusions and OR.', 1000)],
    thread: Annotated[str, _text("Only in this thread.")] = "",
    role: Annotated[str, _text("Only in turns of user, assistant, tool or system.", 16)] = "",
    cwd: Cwd = "",
    tag: Tag = "",
    since: Since = None,
    before: Before = None,
    limit: Limit = 10,
    offset: Offset = 0,
) -> Reply:
    """Search the full text of earlier conversations. Gives threads, best first, each with snippets
    of its best turns. Pass a thread and a match's seq to read_thread to see what surrounds it.
    """
    hits = await db.search(
        query,
        thread_id=(await db.thread(thread)).id if thread else None,
        role=role or None,
        limit=offset + limit + 1,
        turns_per_hit=10 if thread else 3,
        **_filter(cwd, tag, since, before),
    )
    same = {"cwd": cwd, "tag": tag, "since": since, "before": before, "limit": limit}
    again = replies.next_call("search_threads", query=query, thread=thread, role=role, **same)
    return _page([_hit(hit) async for hit in hits if hit.rank > offset], limit, offset, again)


async def list_threads(
    db: Client,
    contains: Annotated[
        str, _text("Only threads with this text in the id, directory, title, opening or summary.")
    ] = "",
    cwd: Cwd = "",
    tag: Tag = "",
    since: Since = None,
    before: Before = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Reply:
    """List earlier conversations, the most recently changed first."""
    wanted = _filter(cwd, tag, since, before) | replies.without_blanks(contains=contains)
    threads = await db.list(limit=limit + 1, offset=offset, **wanted)
    again = replies.next_call(
        "list_threads", contains=contains, cwd=cwd, tag=tag, since=since, before=before, limit=limit
    )
    return _page([replies.heading(info) async for info in threads], limit, offset, again)


def _filter(cwd: str, tag: str, since: datetime | None, before: datetime | None) -> Reply:
    tags = [tag] if tag else []
    return replies.without_blanks(cwd=cwd, tags=tags, updated_after=since, updated_before=before)


def _hit(hit: Hit) -> Reply:
    matches = [
        {
            "seq": turn.seq,
            "role": turn.role,
            "snippet": replies.shortened("".join(it.text for it in turn.snippet), _SNIPPET_BYTES),
        }
        for turn in hit.turns
    ]
    return replies.heading(hit.thread) | {"matches": matches}


def _page(found: list[Reply], limit: int, offset: int, again: Reply) -> Reply:
    """As many threads as fit in a reply, with the call for the next page if any are left."""
    for count in range(min(limit, len(found)), 0, -1):
        page: Reply = {"threads": found[:count]}
        if count < len(found):
            page["more"] = again | {"arguments": again["arguments"] | {"offset": offset + count}}
        if count == 1 or replies.size(page) <= replies.REPLY_BYTES:
            return page
    return {"threads": []}
