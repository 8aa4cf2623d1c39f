"""What was spent: over time, by model and by thread."""

import contextlib
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

import threadd
from threadd import v1
from threadd.apps.web import chart, formatting
from threadd.apps.web.visit import Visit

MEASURES = {"tokens": "All tokens", **formatting.TOKENS, "cost": "Cost"}
PERIODS = {"all": "All time", "365": "Year", "30": "30 days", "7": "7 days", "1": "Today"}
THREADS_SHOWN = 10

Sums = defaultdict[str, float]


async def page(visit: Visit) -> Response:
    measure, days = visit.choice("measure", MEASURES), visit.choice("days", PERIODS)
    request, span = v1.UsageRequest(), []
    if days != "all":
        now = datetime.now()
        span = [chart.DAY.start(now) - timedelta(int(days) - 1), now]
        request.spent_after.FromDatetime(span[0].astimezone())

    total: Sums = defaultdict(float)
    models: defaultdict[str, Sums] = defaultdict(lambda: defaultdict(float))
    threads: Sums = defaultdict(float)
    amounts = []
    async for reply in await visit.db.stream(request):
        for spending in reply.spendings:
            model, spent = spending.model or "Unnamed model", _measures(spending.usage)
            for name, amount in spent.items():
                total[name] += amount
                models[model][name] += amount
            if spent[measure]:
                threads[spending.thread_id] += spent[measure]
                moment = formatting.local(spending.time.ToDatetime(UTC)).replace(tzinfo=None)
                amounts.append((moment, model, spent[measure]))

    ranked = sorted(models, key=lambda model: (-models[model][measure], model))
    busiest = []
    for thread_id, amount in Counter(threads).most_common(THREADS_SHOWN):
        with contextlib.suppress(threadd.NotFound):  # the thread was just deleted
            busiest.append((await (await visit.db.thread(thread_id, check=False)).info(), amount))
    return await visit.page(
        "usage",
        measures=MEASURES,
        measure=measure,
        periods=PERIODS,
        days=days,
        total=total,
        models={model: models[model] for model in ranked},
        colours=chart.COLOURS,
        chart=chart.draw(amounts, ranked, span) if amounts else None,
        busiest=busiest,
    )


def _measures(usage: v1.Usage) -> dict[str, float]:
    tokens = {name: getattr(usage, name) for name in formatting.TOKENS}
    return {"tokens": sum(tokens.values()), **tokens, "cost": formatting.cost(usage)}
