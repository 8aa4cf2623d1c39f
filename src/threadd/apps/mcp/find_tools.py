"""The tools that find passages and threads."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from threadd.aio import Error, Hit, NotFound
from threadd.apps.mcp import read_tools, replies
from threadd.apps.mcp.replies import Reply
from threadd.apps.mcp.threads import Threads

_SNIPPET_BYTES = 600
_MOST_TOKENS = 4000
_NO_MATCH: Reply = {
    "threads": [],
    "note": "No thread matches the query. These are the nearest passages, as recall finds them.",
}


def _text(description: str, max_length: int = 256) -> Any:
    # The length is bounded because a reply repeats its arguments in the call for the next page.
    return Field(description=description, max_length=max_length)


Cwd = Annotated[str, _text("Only threads that ran in exactly this directory.", 512)]
Tag = Annotated[str, _text("Only threads with this tag.")]
Since = Annotated[datetime | None, Field(description="Only threads changed since this ISO time.")]
Before = Annotated[datetime | None, Field(description="Only threads last changed before it.")]
Limit = Annotated[int, Field(ge=1, le=100, description="At most this many threads.")]
Offset = Annotated[int, Field(ge=0, le=10**9, description="Skip this many threads first.")]


async def recall(
    threads: Threads,
    question: Annotated[str, _text("A question in plain words, or its subject.", 4000)],
    exclude_thread: Annotated[str, _text("The id of the current thread, to leave it out.")] = "",
    cwd: Cwd = "",
    tag: Tag = "",
    since: Since = None,
    before: Before = None,
    limit: Annotated[int, Field(ge=1, le=50, description="At most this many passages.")] = 10,
    max_tokens: Annotated[
        int, Field(ge=100, le=_MOST_TOKENS, description="About this much text in all.")
    ] = _MOST_TOKENS,
) -> Reply:
    """Answer a question from earlier conversations. Gives the passages most likely to hold the
    answer, best first: each is a turn with its neighbours, their authors and dates. They are the
    nearest that there are, and may not hold it.
    """
    excluded = None
    if exclude_thread:
        with suppress(NotFound):  # The current thread may not be stored yet.
            excluded = (await threads.named(exclude_thread)).id
    wanted = threads.confined(_filter(cwd, tag, since, before))
    return await _passages(
        threads, question, exclude_thread_id=excluded, limit=limit, max_tokens=max_tokens, **wanted
    )


async def search_threads(
    threads: Threads,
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
    A thread must have every word. If none does, this gives the passages that recall finds.
    """
    wanted = threads.confined(_filter(cwd, tag, since, before)) | replies.without_blanks(
        thread_id=thread and (await threads.named(thread)).id, role=role
    )
    hits = await threads.db.search(
        query, limit=limit + 1, offset=offset, turns_per_hit=10 if thread else 3, **wanted
    )
    found = [_hit(hit) async for hit in hits]
    if not (found or offset):
        with suppress(Error):  # The search did answer, perhaps from a daemon too old for Recall.
            nearest = await _passages(threads, query, limit=limit, **wanted)
            if nearest["passages"]:
                return _NO_MATCH | nearest
    same = {"cwd": cwd, "tag": tag, "since": since, "before": before, "limit": limit}
    again = replies.next_call("search_threads", query=query, thread=thread, role=role, **same)
    return _page(found, limit, offset, again)


async def list_threads(
    threads: Threads,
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
    listed = await threads.db.list(limit=limit + 1, offset=offset, **threads.confined(wanted))
    again = replies.next_call(
        "list_threads", contains=contains, cwd=cwd, tag=tag, since=since, before=before, limit=limit
    )
    return _page([replies.heading(info) async for info in listed], limit, offset, again)


def _filter(cwd: str, tag: str, since: datetime | None, before: datetime | None) -> Reply:
    tags = [tag] if tag else []
    return replies.without_blanks(cwd=cwd, tags=tags, updated_after=since, updated_before=before)


async def _passages(threads: Threads, question: str, **options: Any) -> Reply:
    """As many of the best passages as fit in a reply."""
    passages = await threads.db.recall(question, **options)
    found: list[Reply] = []
    reply = {"passages": found, **replies.without_blanks(notice=passages.notice)}
    for passage in await passages.all():
        turns = read_tools.quoted_turns(passage)
        found.append(replies.heading(passage.thread) | {"turns": turns})
        if replies.size(_NO_MATCH | reply) > replies.REPLY_BYTES:
            found.pop()
            break
    return reply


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
