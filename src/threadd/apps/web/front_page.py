"""The front page: threads by List, or by Search once there is a query."""

import re
from typing import Any

from starlette.responses import Response

from threadd.apps.web import filters
from threadd.apps.web.visit import Visit

THREADS_PER_PAGE = 50
HITS_PER_PAGE = 20
HITS_IN_ONE_THREAD = 200
ORDERS: dict[str, tuple[str, dict[str, Any]]] = {
    "updated": ("Last changed", {"sort": "updated"}),
    "updated-up": ("Longest unchanged", {"sort": "updated", "ascending": True}),
    "created": ("Newest", {"sort": "created"}),
    "created-up": ("Oldest", {"sort": "created", "ascending": True}),
    "messages": ("Most messages", {"sort": "message_count"}),
    "messages-up": ("Fewest messages", {"sort": "message_count", "ascending": True}),
}
ROLES = ("", "user", "assistant", "tool", "system")


async def page(visit: Visit) -> Response:
    listing = await visit.db.list(limit=1, with_cwds=True)
    return await visit.page(
        "threads",
        store_is_empty=not await listing.all(),
        cwds=listing.cwds,
        orders=ORDERS,
        roles=ROLES,
        **await _found(visit),
    )


async def results(visit: Visit) -> Response:
    return await visit.page("results", **await _found(visit))


def as_typed(query: str) -> str:
    """The query, taking its last word as possibly unfinished."""
    last = re.search(r"(?:^|\s)([^\W_]+)\Z", query)
    if not last or last[1] == "OR" or query.count('"') % 2:
        return query
    # Keep the whole word too, since a prefix alone would miss its other forms.
    return f"{query} OR {last[1]}*"


async def _found(visit: Visit) -> dict[str, Any]:
    chosen, skip = filters.chosen(visit), visit.number("skip")
    within = await (await visit.thread("in")).info() if visit.text("in") else None
    found = {"filtered": len(chosen), "skip": skip, "within": within}
    if visit.text("q").strip():
        search = await visit.db.search(
            as_typed(visit.text("q")),
            limit=skip + HITS_PER_PAGE + 1,
            role=visit.choice("role", ROLES),
            thread_id=within.id if within else None,
            turns_per_hit=HITS_IN_ONE_THREAD if within else None,
            **chosen,
        )
        hits = await search.all()
        more = len(hits) > skip + HITS_PER_PAGE
        return found | {"hits": hits[skip:][:HITS_PER_PAGE], "step": HITS_PER_PAGE, "more": more}
    if within:
        return found
    _, order = ORDERS[visit.choice("sort", ORDERS)]
    listing = await visit.db.list(
        limit=THREADS_PER_PAGE, offset=skip, with_total=True, **order, **chosen
    )
    return found | {
        "threads": await listing.all(),
        "total": listing.total,
        "sort": order["sort"],
        "step": THREADS_PER_PAGE,
        "more": (listing.total or 0) > skip + THREADS_PER_PAGE,
    }
