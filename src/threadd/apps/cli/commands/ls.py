"""`ls`: threads by filter and order."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.layout import Column
from threadd.apps.cli.options import filter_options, limit_option
from threadd.apps.cli.output import Span
from threadd.apps.subagents import folded

SORTS = {
    "updated": v1.Sort.SORT_UNSPECIFIED,
    "created": v1.Sort.SORT_CREATED,
    "messages": v1.Sort.SORT_MESSAGE_COUNT,
}
# The directory column is shown only on terminals at least this wide.
WIDE = 110


@click.command()
@limit_option(50)
@click.option("--offset", type=values.count, default=0, metavar="N", help="Skip this many first.")
@click.option("--sort", type=click.Choice(SORTS), default="updated", help="Highest first.")
@click.option("--reverse", is_flag=True, help="Lowest first.")
@click.option("--count", is_flag=True, help="Print only how many threads match.")
@click.option("--cwds", is_flag=True, help="Print only the directories of all threads.")
@click.option("--fold", is_flag=True, help="Fold subagents into the row of their parent.")
@filter_options
@pass_invocation
def ls(
    invocation: Invocation,
    limit: int,
    offset: int,
    sort: str,
    reverse: bool,
    count: bool,
    cwds: bool,
    fold: bool,
    chosen: v1.Filter,
) -> None:
    """List threads, the most recently changed first."""
    if count and cwds:
        raise click.UsageError("--count and --cwds do not go together")
    request = v1.ListRequest(
        filter=chosen,
        sort=SORTS[sort],
        ascending=reverse,
        limit=1 if count or cwds else limit,
        offset=offset,
        with_total=count,
        with_cwds=cwds,
    )
    if cwds or (count and not fold):
        (page,) = invocation.db.stream(request)
        facts = [("total", page.total)] if count else [("cwd", cwd) for cwd in page.cwds]
        for name, value in facts:
            jsonlines.emit({name: value}) if invocation.json else output.say(str(value))
        return

    subagents = None
    if fold:
        # A thread's subagents can be anywhere in the order, so all threads are read.
        everything = v1.ListRequest(filter=chosen, sort=request.sort, ascending=reverse)
        parents, subagents = folded(list(_listed(invocation, everything)))
        if count:
            invocation.answer({"total": len(parents)}, say=str(len(parents)))
            return
        found = iter(parents[offset:])
    else:
        # Fetch one extra thread, to learn whether there are more without counting them all.
        request.limit += bool(limit)
        found = _listed(invocation, request)
    first = next(found, None)
    shown = itertools.islice(itertools.chain([first] if first else [], found), limit or None)
    if invocation.json:
        for thread in shown:
            jsonlines.emit(
                thread
                if subagents is None
                else {"thread": thread, "subagents": [each.id for each in subagents[thread.id]]}
            )
    else:
        print_threads(shown, sort == "created", subagents)
    if next(found, None):
        output.note(Span(f"There are more than {limit:,}; --limit 0 lists all.", "dim"))
    elif first is None and output.on_terminal():
        narrowed = chosen.ListFields() or offset
        output.note("No thread matches." if narrowed else "No threads yet. Try `threadd import`.")


def _listed(invocation: Invocation, request: v1.ListRequest) -> Iterator[v1.Thread]:
    return (thread for page in invocation.db.stream(request) for thread in page.threads)


def print_threads(
    threads: Iterable[v1.Thread],
    by_creation: bool = False,
    subagents: Mapping[str, list[v1.Thread]] | None = None,
) -> None:
    terminal = output.on_terminal()
    with_cwd = not terminal or layout.width() >= WIDE

    def row(thread: v1.Thread) -> list[str]:
        marks = "".join(f"[{mark}] " for mark in words.marks(thread)) if terminal else ""
        fields = [
            thread.fingerprint,
            words.name(thread.id) if terminal else thread.id,
            words.when(thread.created_at if by_creation else thread.updated_at),
            words.number(thread.message_count),
            thread.cwd if with_cwd else "",
            marks + words.title(thread),
        ]
        if subagents is not None:
            count = len(subagents[thread.id])
            fields.append(words.number(count) if count or not terminal else "")
        return fields

    columns = [
        Column("THREAD", "yellow"),
        Column("ID", "dim", share=1),
        Column("CREATED" if by_creation else "UPDATED"),
        Column("MSGS", right=True),
        Column("DIRECTORY", "dim", share=1, keep_end=True),
        Column("TITLE", share=3),
    ]
    if subagents is not None:
        columns.append(Column("SUBAGENTS", right=True))
    layout.table(columns, map(row, threads))
