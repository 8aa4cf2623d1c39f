"""The list of threads, with subagents under their parent, and the wait for it to change."""

from contextlib import suppress
from typing import Any, NamedTuple

from starlette.responses import Response

import threadd
from threadd import v1
from threadd.apps.subagents import folded
from threadd.apps.web.paging import Paging
from threadd.apps.web.visit import Visit

THREADS_PER_PAGE = 50
SUBAGENTS_SHOWN = 50
# A request for changes is answered after this many seconds, in case its page has gone.
LONGEST_WAIT = 10


class Order(NamedTuple):
    label: str
    sort: v1.Sort
    ascending: bool = False


ORDERS = {
    "updated": Order("Last changed", v1.Sort.SORT_UNSPECIFIED),
    "updated-up": Order("Longest unchanged", v1.Sort.SORT_UNSPECIFIED, ascending=True),
    "created": Order("Newest", v1.Sort.SORT_CREATED),
    "created-up": Order("Oldest", v1.Sort.SORT_CREATED, ascending=True),
    "messages": Order("Most messages", v1.Sort.SORT_MESSAGE_COUNT),
    "messages-up": Order("Fewest messages", v1.Sort.SORT_MESSAGE_COUNT, ascending=True),
}


async def found(visit: Visit, chosen: v1.Filter) -> dict[str, Any]:
    order = visit.choice("sort", ORDERS)
    _, sort, ascending = ORDERS[order]
    # The cursor is taken first, so that no change falls between the list and its watch.
    async with visit.db.watch() as watch:
        cursor = watch.cursor
    # A thread's subagents can be anywhere in the order, so all threads are read. One that changes
    # meanwhile may come twice.
    pages = await visit.db.stream(v1.ListRequest(filter=chosen, sort=sort, ascending=ascending))
    threads = {thread.id: thread async for page in pages for thread in page.threads}
    parents, subagents = folded(list(threads.values()))
    paging = Paging.of(len(parents), visit.number("skip"), THREADS_PER_PAGE)
    return {
        "rows": [
            (threadd.ThreadInfo(parent), list(map(threadd.ThreadInfo, subagents[parent.id])))
            for parent in paging.cut(parents)
        ],
        "subagent_count": len(threads) - len(parents),
        "subagents_shown": SUBAGENTS_SHOWN,
        "paging": paging,
        "sort": order.removesuffix("-up"),
        "cursor": cursor,
    }


async def changed(visit: Visit) -> Response:
    """Answer 200 as soon as anything has changed since the cursor, and 204 if nothing does.

    A stream of every change would carry all the turns of an import, only for the page to load the
    list again.
    """
    watching = visit.db.watch(cursor=visit.text("cursor"), view="parts", timeout=LONGEST_WAIT)
    # A cursor is refused once the log is trimmed or the store is replaced, which are changes too.
    with suppress(threadd.CursorExpired, threadd.InvalidInput):
        async with watching as events:
            if await anext(events, None) is None:
                return Response(status_code=204)
    return Response()
