"""`usage`: tokens and cost, summed."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.layout import Column
from threadd.apps.cli.options import filter_options_without_times

GROUPS: dict[str, Callable[[v1.Spending], str]] = {
    "day": lambda spending: words.local(spending.time, "%Y-%m-%d"),
    "month": lambda spending: words.local(spending.time, "%Y-%m"),
    "model": lambda spending: spending.model,
    "cwd": lambda spending: spending.cwd,
    "thread": lambda spending: spending.thread_id,
}
CALENDAR = ("day", "month")
TOKENS = {
    "input_tokens": "INPUT",
    "output_tokens": "OUTPUT",
    "cache_write_tokens": "CACHE WRITE",
    "cache_read_tokens": "CACHE READ",
}
COSTS = [name.replace("tokens", "cost") for name in TOKENS]

Sums = dict[str, float]


@click.command()
@click.option(
    "--by",
    "groups",
    type=click.Choice(GROUPS),
    multiple=True,
    default=["day"],
    help="What to sum by; cwd is the directory. Repeatable. Default: day.",
)
@click.option("--since", type=values.moment, metavar="WHEN", help="Spent since: 7d, 2026-03-01.")
@click.option("--before", type=values.moment, metavar="WHEN", help="Spent before.")
@filter_options_without_times
@pass_invocation
def usage(
    invocation: Invocation,
    groups: tuple[str, ...],
    since: datetime | None,
    before: datetime | None,
    chosen: v1.Filter,
) -> None:
    """Sum tokens and cost by day, model or directory.

    A turn that forks share counts once. Costs are those that were stored: threadd knows no prices.
    """
    sums: defaultdict[tuple[str, ...], Sums] = defaultdict(_zeros)
    total = _zeros()
    request = v1.UsageRequest(filter=chosen)
    if since:
        request.spent_after.FromDatetime(since)
    if before:
        request.spent_before.FromDatetime(before)
    for page in invocation.db.stream(request):
        for spending in page.spendings:
            labels = tuple(GROUPS[group](spending) for group in groups)
            for field, amount in spending.usage.ListFields():
                sums[labels][field.name] += amount
                total[field.name] += amount

    def order(labels: tuple[str, ...]) -> tuple[object, ...]:
        """Sort by date, and within a date put the largest spending first."""
        dates = [label for group, label in zip(groups, labels, strict=True) if group in CALENDAR]
        return dates, -_cost(sums[labels]), -sum(sums[labels][name] for name in TOKENS), labels

    rows = [(labels, sums[labels]) for labels in sorted(sums, key=order)]
    if invocation.json:
        for labels, spent in rows:
            jsonlines.emit(dict(zip(groups, labels, strict=True)) | spent | {"cost": _cost(spent)})
    elif not rows:
        output.note("No usage is recorded there.")
    else:
        if output.on_terminal() and len(rows) > 1:
            rows.append((("total", *[" "] * (len(groups) - 1)), total))
        _print(groups, rows, _cost(total))


def _print(groups: tuple[str, ...], rows: list[tuple[tuple[str, ...], Sums]], total: float) -> None:
    def cost(spent: Sums) -> str:
        if not output.on_terminal():
            return f"{_cost(spent):.6f}"
        return f"{_cost(spent):,.{2 if total >= 1 else 4}f}" if total else ""

    def row(labels: tuple[str, ...], spent: Sums) -> list[str]:
        counts = (words.number(int(spent[name])) for name in TOKENS)
        return [*(label or "-" for label in labels), *counts, cost(spent)]

    columns = [
        Column(group.upper(), "yellow", share=int(group not in CALENDAR), keep_end=group == "cwd")
        for group in groups
    ]
    columns += [Column(heading, right=True) for heading in (*TOKENS.values(), "COST")]
    layout.table(columns, (row(labels, spent) for labels, spent in rows))


def _zeros() -> Sums:
    return dict.fromkeys(TOKENS, 0) | dict.fromkeys(COSTS, 0.0)


def _cost(spent: Sums) -> float:
    return sum(spent[name] for name in COSTS)
