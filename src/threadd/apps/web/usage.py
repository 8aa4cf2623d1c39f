"""What was spent: over time, by model and by thread."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime

from starlette.responses import Response

import threadd
from threadd import v1
from threadd.apps.costs import Prices, Tally, tallies
from threadd.apps.subagents import Parents
from threadd.apps.web import chart, formatting
from threadd.apps.web.paging import Paging
from threadd.apps.web.period import PRESETS, Period, wall_clock
from threadd.apps.web.visit import Visit
from threadd.common.home import Home

MEASURES = {"tokens": "All tokens", **formatting.TOKENS, "cost": "Cost"}
THREADS_PER_PAGE = 50


async def page(visit: Visit) -> Response:
    measure, period = visit.choice("measure", MEASURES), Period.of(visit)
    request = v1.UsageRequest(with_unpriced=True)
    if period.since:
        request.spent_after.FromDatetime(period.since)
    if period.before:
        request.spent_before.FromDatetime(period.before)
    prices, parents, titles = Prices(Home.find()), Parents(), dict[str, str]()
    spendings = [each async for reply in await visit.db.stream(request) for each in reply.spendings]
    async for listed in await visit.db.stream(v1.ListRequest(sort=v1.Sort.SORT_CREATED)):
        parents.add(listed.threads)
        titles |= {each.id: formatting.title(threadd.ThreadInfo(each)) for each in listed.threads}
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
            amounts.append((wall_clock(spending.time.ToDatetime(UTC)), model, amount))

    by_model = _ranked(models, measure)
    paging = Paging.of(len(threads), visit.number("skip"), THREADS_PER_PAGE)
    ends = [period.since, period.last or (period.since and datetime.now(UTC))]
    span = [wall_clock(end) for end in ends if end]
    return await visit.page(
        "usage",
        measures=MEASURES,
        measure=measure,
        presets=PRESETS,
        period=period,
        amount_of=_amount,
        total=total,
        models=by_model,
        colours=chart.COLOURS,
        chart=chart.draw(amounts, [model for model, _ in by_model], span) if amounts else None,
        threads=paging.cut(_ranked(threads, measure)),
        titles=titles,
        paging=paging,
    )


def _ranked(sums: dict[str, Tally], measure: str) -> list[tuple[str, Tally]]:
    return sorted(sums.items(), key=lambda row: (-_amount(row[1], measure), row[0]))


def _amount(spent: Tally, measure: str) -> float:
    if measure == "cost":
        return spent.cost
    return spent.tokens if measure == "tokens" else spent.usage[measure]
