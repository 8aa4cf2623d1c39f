"""`usage`: tokens and cost, summed."""

import functools
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import click

from threadd import v1
from threadd.apps import tools
from threadd.apps.cli import jsonlines, layout, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.layout import Column
from threadd.apps.cli.options import filter_options_without_times
from threadd.apps.costs import Prices, Tally, tallies
from threadd.apps.subagents import Parents
from threadd.common import config, jsontext, sync
from threadd.common.errors import NotFound, quoted
from threadd.common.home import Home

# The patterns of the groups that are spans of time. Weeks are those of ISO 8601.
CALENDAR = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
GROUPS = (*CALENDAR, "model", "cwd", "user", "tool", "thread", "subagent")
TOKENS = {
    "input_tokens": "INPUT",
    "output_tokens": "OUTPUT",
    "cache_write_tokens": "CACHE WRITE",
    "cache_read_tokens": "CACHE READ",
}
MODELS_NAMED = 5

Row = tuple[tuple[str, ...], Tally]


@click.command()
@click.option(
    "--by",
    "groups",
    type=click.Choice(GROUPS),
    multiple=True,
    default=["day"],
    help="What to sum by; cwd is the directory, and a thread includes its subagents."
    " Repeatable. Default: day.",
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
    """Sum tokens and cost by day, model, tool, thread and more.

    A turn that forks share counts once. Where no cost was recorded it is estimated in US dollars,
    from list prices or the `prices` of config.toml, and marked with ~.
    """
    home = Home.find()
    prices = Prices(home)
    _warn_of_other_tables(home)
    request = v1.UsageRequest(filter=chosen, with_unpriced=True)
    if since:
        request.spent_after.FromDatetime(since)
    if before:
        request.spent_before.FromDatetime(before)
    spendings = [each for page in invocation.db.stream(request) for each in page.spendings]

    label = _Labels(invocation).of
    sums: defaultdict[tuple[str, ...], Tally] = defaultdict(Tally)
    for spending, tally in tallies(spendings, prices):
        sums[tuple(label(spending, group) for group in groups)].add(tally)

    def order(row: Row) -> tuple[object, ...]:
        """Sort by date, and within a date put the largest spending first."""
        labels, spent = row
        dates = [label for group, label in zip(groups, labels, strict=True) if group in CALENDAR]
        return dates, -spent.cost, -spent.tokens, labels

    rows = sorted(sums.items(), key=order)
    if invocation.json:
        for labels, spent in rows:
            jsonlines.emit(dict(zip(groups, labels, strict=True)) | _fields(spent))
    elif not rows:
        output.note("No usage is recorded there.")
    elif output.on_terminal():
        _print_with_total(groups, rows, home)
    else:
        _print(groups, rows, _piped_costs)


def _warn_of_other_tables(home: Home) -> None:
    """No setting of `serve` is a table, so any other table is probably meant as prices."""
    for key, value in config.read(home).items():
        entries = value if isinstance(value, list) else [value]
        if key != config.PRICES and any(isinstance(entry, dict) for entry in entries):
            output.warn(f"{home.config}: the table {quoted(key)} is unknown; prices go in `prices`")


class _Labels:
    """Names the group to which a spending belongs."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._untagged_tool = functools.cache(self._imported_from)

    def of(self, spending: v1.Spending, group: str) -> str:
        thread_id = spending.thread_id
        match group:
            case "model" | "cwd":
                return str(getattr(spending, group))
            case "thread":
                return self._parents.top(thread_id)
            case "subagent":
                return "" if self._parents.top(thread_id) == thread_id else thread_id
            case "user":
                return self._own_or_inherited(thread_id, lambda thread: thread.user)
            case "tool":
                return self._own_or_inherited(thread_id, _tool) or self._untagged_tool(thread_id)
        return words.local(spending.time, CALENDAR[group])

    def _imported_from(self, thread_id: str) -> str:
        """Threads from ore and kodelet have no tag, but their state names the format."""
        request = v1.GetStateRequest(scope={"thread_id": thread_id}, keys=[sync.IMPORT_KEY])
        with suppress(NotFound):
            for text in self._invocation.db.call(request).values.values():
                record = jsontext.loads(text, sync.IMPORT_KEY)
                if isinstance(record, dict) and record.get("format") in ("ore", "kodelet"):
                    return str(record["format"])
        return ""

    def _own_or_inherited(self, thread_id: str, read: Callable[[v1.Thread], str]) -> str:
        # A thread may have been deleted since its usage was read.
        own, top = (self._threads.get(id) for id in (thread_id, self._parents.top(thread_id)))
        return (own and read(own)) or (top and read(top)) or ""

    @functools.cached_property
    def _threads(self) -> dict[str, v1.Thread]:
        """All threads, because a subagent's parent need not pass the filter."""
        pages = self._invocation.db.stream(v1.ListRequest(sort=v1.Sort.SORT_CREATED))
        return {thread.id: thread for page in pages for thread in page.threads}

    @functools.cached_property
    def _parents(self) -> Parents:
        return Parents(self._threads.values())


def _tool(thread: v1.Thread) -> str:
    """The tool whose history it is, or else its app."""
    return str(next((tag for tag in thread.tags if tag in tools.names()), thread.app))


def _fields(spent: Tally) -> dict[str, float]:
    fields = spent.usage | {"cost": spent.recorded_cost}
    if spent.estimated_cost is not None:
        fields["estimated_cost"] = spent.estimated_cost
    if spent.unknown:
        fields["unpriced_tokens"] = spent.unknown.total()
    return fields


def _piped_costs(spent: Tally) -> list[str]:
    """Scripts read the recorded cost as a number, so a marked one is a field of its own."""
    recorded, marked = f"{spent.recorded_cost:.6f}", spent.marked(f"{spent.cost:.6f}")
    return [recorded] if marked == recorded else [recorded, marked]


def _print_with_total(groups: tuple[str, ...], rows: list[Row], home: Home) -> None:
    total = Tally()
    for _, spent in rows:
        total.add(spent)
    if len(rows) > 1:
        rows = [*rows, (("total", *[" "] * (len(groups) - 1)), total)]
    digits = 2 if total.cost >= 1 else 4
    _print(groups, rows, lambda spent: [spent.marked(f"{spent.cost:,.{digits}f}")])
    if total.estimated_cost is not None:
        output.note(output.Span("~ marks an estimate, in US dollars.", "dim"))
    if total.unknown:
        models = [model or "an unnamed model" for model, _ in total.unknown.most_common()]
        named = ", ".join(models[:MODELS_NAMED]) + (" and more" * (len(models) > MODELS_NAMED))
        advice = f"No price is known for {named}. Set `prices` in {home.config}."
        output.note(output.Span(advice, "dim"))


def _print(groups: tuple[str, ...], rows: list[Row], costs: Callable[[Tally], list[str]]) -> None:
    def row(labels: tuple[str, ...], spent: Tally) -> list[str]:
        counts = (words.number(int(spent.usage[name])) for name in TOKENS)
        return [*(label or "-" for label in labels), *counts, *costs(spent)]

    columns = [
        Column(group.upper(), "yellow", share=int(group not in CALENDAR), keep_end=group == "cwd")
        for group in groups
    ]
    columns += [Column(heading, right=True) for heading in (*TOKENS.values(), "COST")]
    layout.table(columns, (row(labels, spent) for labels, spent in rows))
