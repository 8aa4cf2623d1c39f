"""A query's hits, as `threadd search` finds them, and what is shown if it has none."""

import re
from typing import Any

import threadd
from threadd import v1
from threadd.apps import searching
from threadd.apps.web import formatting
from threadd.apps.web.conversation import MOST_MATCHES
from threadd.apps.web.paging import HitPaging
from threadd.apps.web.visit import Visit

ROLES = {"": "Any speaker"} | {
    role: role.title() for role in ("user", "assistant", "tool", "system")
}
EXCERPT_CHARACTERS = 400


async def found(
    visit: Visit, chosen: v1.Filter, within: threadd.ThreadInfo | None
) -> dict[str, Any]:
    skip, size = visit.text("skip"), searching.HITS_PER_PAGE
    passed = HitPaging.count(skip)
    request = v1.SearchRequest(
        query=visit.text("q"),
        filter=chosen,
        role=visit.choice("role", ROLES),
        thread_id=within.id if within else None,
        limit=passed + size + 1,
        turns_per_hit=MOST_MATCHES if within else None,
    )
    hits, passages = await _hits(visit, request), []
    if not (hits or passed):
        nearest = searching.nearest(request)
        if longer := completed(request.query):
            request.query = longer
            hits = await _hits(visit, request)
        if not hits:
            passages = await _passages(visit, nearest)
    paging = HitPaging(skip, hits, size)
    return {
        "query": request.query if hits else visit.text("q"),
        "hits": paging.hits,
        "passages": passages,
        "paging": paging,
        "most_turns": MOST_MATCHES,
        "excerpt": _excerpt,
    }


def completed(query: str) -> str | None:
    """The query with its last word as a prefix, if that word may not be typed to its end."""
    last = re.search(r"(?:^|\s)([^\W_]+)\Z", query)
    return f"{query}*" if last and last[1] != "OR" and query.count('"') % 2 == 0 else None


async def _hits(visit: Visit, request: v1.SearchRequest) -> list[threadd.Hit]:
    return [threadd.Hit(hit) async for page in await visit.db.stream(request) for hit in page.hits]


async def _passages(visit: Visit, request: v1.RecallRequest) -> list[threadd.Passage]:
    try:
        pages = await visit.db.stream(request)
        return [threadd.Passage(each) async for page in pages for each in page.passages]
    except threadd.Error:  # The search did answer, perhaps from a daemon too old for Recall.
        return []


def _excerpt(turn: threadd.Turn) -> str:
    """The start of all that Recall reads in a turn: its text, its calls and their results."""
    texts = (
        f"{part.text} {part.tool_call.name} {part.tool_call.arguments} {part.tool_result.text}"
        for part in turn.proto.parts
    )
    return formatting.line(" ".join(texts), EXCERPT_CHARACTERS)
