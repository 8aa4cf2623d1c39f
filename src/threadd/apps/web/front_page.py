"""The front page: a form, and under it the list of threads or, once there is a query, its hits."""

from typing import Any

from starlette.responses import Response

from threadd import v1
from threadd.apps.web import filters, listing, search
from threadd.apps.web.visit import Visit


async def page(visit: Visit) -> Response:
    found = await _found(visit)
    request = v1.ListRequest(limit=1, with_cwds=True, with_facets=True)
    [listed] = await (await visit.db.stream(request)).all()
    return await visit.page(
        "threads",
        store_is_empty=not listed.threads,
        choices=filters.choices(listed),
        orders={name: order.label for name, order in listing.ORDERS.items()},
        roles=search.ROLES,
        zip=zip,
        **found,
    )


async def results(visit: Visit) -> Response:
    return await visit.page("results", **await _found(visit))


async def _found(visit: Visit) -> dict[str, Any]:
    chosen = filters.chosen(visit)
    within = await (await visit.thread("in")).info() if visit.text("in") else None
    found = {"filtered": bool(chosen.ListFields()), "within": within}
    if visit.text("q").strip():
        return found | await search.found(visit, chosen, within)
    return found if within else found | await listing.found(visit, chosen)
