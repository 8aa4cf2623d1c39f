"""What was spent: over time, by model and by thread."""

import asyncio
import contextlib
import heapq
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

import threadd
from threadd import v1
from threadd.apps.costs import Prices, Tally, tallies
from threadd.apps.subagents import Parents
from threadd.apps.web import chart, formatting
from threadd.apps.web.visit import Visit
from threadd.common.home import Home

MEASURES = {"tokens": "All tokens", **formatting.TOKENS, "cost": "Cost"}
PERIODS = {"all": "All time", "365": "Year", "30": "30 days", "7": "7 days", "1": "Today"}
THREADS_SHOWN = 10


async def page(visit: Visit) -> Response:
    measure, days = visit.choice("measure", MEASURES), visit.choice("days", PERIODS)
    request, span = v1.UsageRequest(with_unpriced=True), []
    if days != "all":
        now = datetime.now()
        span = [chart.DAY.start(now) - timedelta(int(days) - 1), now]
        request.spent_after.FromDatetime(span[0].astimezone())

    prices, parents = Prices(Home.find()), Parents()
    spendings = [each async for reply in await visit.db.stream(request) for each in reply.spendings]
    async for listed in await visit.db.stream(v1.ListRequest(sort=v1.Sort.SORT_CREATED)):
        parents.add(listed.threads)
    # Loading the price list would hold up the pages that follow a thread.
    priced = await asyncio.to_thread(lambda: list(tallies(spendings, prices)))

    total = Tally()
    models: defaultdict[str, Tally] = defaultdict(Tally)
    threads: defaultdict[str, Tally] = defaultdict(Tally)
    amounts = []
    for spending, spent in priced:
        model = spending.model or "Unnamed model"
        for tally in (total, models[model], threads[parents.top(spending.thread_id)]):
            tally.add(spent)
        if amount := _amount(spent, measure):
            moment = formatting.local(spending.time.ToDatetime(UTC)).replace(tzinfo=None)
            amounts.append((moment, model, amount))

    ranked = sorted(models, key=lambda model: (-_amount(models[model], measure), model))
    busiest = []
    for id in heapq.nlargest(THREADS_SHOWN, threads, lambda id: _amount(threads[id], measure)):
        if _amount(threads[id], measure):
            with contextlib.suppress(threadd.NotFound):  # the thread was just deleted
                busiest.append((await (await visit.db.thread(id, check=False)).info(), threads[id]))
    return await visit.page(
        "usage",
        measures=MEASURES,
        measure=measure,
        periods=PERIODS,
        days=days,
        amount_of=_amount,
        total=total,
        models={model: models[model] for model in ranked},
        colours=chart.COLOURS,
        chart=chart.draw(amounts, ranked, span) if amounts else None,
        busiest=busiest,
    )


def _amount(spent: Tally, measure: str) -> float:
    if measure == "cost":
        return spent.cost
    return spent.tokens if measure == "tokens" else spent.usage[measure]
