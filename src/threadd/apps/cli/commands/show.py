"""`show`: a thread's turns."""

from collections.abc import Iterable, Iterator
from itertools import chain

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import thread_argument
from threadd.apps.cli.output import Line, Span
from threadd.apps.cli.transcript import Transcript

full_option = click.option("--full", is_flag=True, help="Fold nothing.")
events_option = click.option("--events", is_flag=True, help="Also the turns that are not messages.")
pager_option = click.option("--pager/--no-pager", default=True, help="Page what is long.")


@click.command()
@thread_argument()
@click.option("--from", "first", type=values.turn, metavar="SEQ", help="Start at this turn or id.")
@click.option("--to", "final", type=values.turn, metavar="SEQ", help="End with this turn or id.")
@click.option("--last", type=values.count, metavar="N", help="Only the last N.")
@click.option("--info", is_flag=True, help="Only the thread's fields.")
@click.option("--inbox", is_flag=True, help="Only the turns that wait in the inbox.")
@full_option
@events_option
@pager_option
@pass_invocation
def show(
    invocation: Invocation,
    thread: str,
    first: int | str | None,
    final: int | str | None,
    last: int | None,
    info: bool,
    inbox: bool,
    full: bool,
    events: bool,
    pager: bool,
) -> None:
    """Read a thread. Events are hidden, and long tool output is folded.

    What waits in its inbox comes last. With --json it prints every turn of the history whole,
    events too.
    """
    if 0 in (first, final):
        raise click.UsageError("turns are numbered from 1")
    if isinstance(first, int) and isinstance(final, int) and first > final:
        raise click.UsageError(f"--from {first} is after --to {final}")
    if inbox and (first or final or last or info):
        raise click.UsageError("--inbox does not go with --from, --to, --last or --info")
    found = invocation.thread(thread)
    if info:
        jsonlines.emit(found) if invocation.json else layout.page(_fields(found), pager)
        return

    span = v1.Range(
        first=first if isinstance(first, int) else None,
        first_id=first if isinstance(first, str) else None,
        last=final if isinstance(final, int) else None,
        last_id=final if isinstance(final, str) else None,
    )
    if span.first > found.turn_count:
        length = words.count(found.turn_count, "turn")
        raise click.ClickException(f"--from {first} is past the end: the thread has {length}")
    request = v1.ReadRequest(thread_id=found.id, range=span, last=last)
    turns = iter(()) if inbox else read(invocation, request, events or invocation.json)
    if inbox or (found.inbox_count and final is None and not invocation.json):
        pages = invocation.db.stream(v1.ReadInboxRequest(thread_id=found.id))
        turns = chain(turns, (turn for page in pages for turn in page.turns))
    if invocation.json:
        for turn in turns:
            jsonlines.emit(turn)
    else:
        layout.page(_lines(found, turns, Transcript(full), events), pager)


def read(invocation: Invocation, request: v1.ReadRequest, events: bool) -> Iterator[v1.Turn]:
    """Read the requested turns. Hidden events do not count towards `request.last`."""
    wanted = request.last
    while True:
        turns = (turn for page in invocation.db.stream(request) for turn in page.turns)
        if events or not wanted:
            return (turn for turn in turns if events or turn.role != "event")
        tail = list(turns)
        messages = [turn for turn in tail if turn.role != "event"]
        if len(messages) >= wanted or len(tail) < request.last:
            return iter(messages[-wanted:])
        request.last *= 4


def _lines(
    thread: v1.Thread, turns: Iterable[v1.Turn], transcript: Transcript, events: bool
) -> Iterator[Line]:
    hidden = 0 if events else thread.turn_count - thread.message_count
    facts = [
        words.count(thread.message_count, "message"),
        words.count(hidden, "hidden event") if hidden else "",
        thread.model,
        thread.cwd,
        *words.marks(thread),
    ]
    heading = [
        [Span(words.title(thread) or "(untitled)", "bold")],
        [Span(thread.fingerprint, "yellow"), Span(f" · {thread.id}", "dim")],
        [Span(" · ".join(filter(None, facts)), "dim")],
    ]
    for line in heading:
        yield layout.cut_line(line, layout.width()) if output.on_terminal() else line
    yield []
    for turn in turns:
        yield from transcript.turn(turn)


def _fields(thread: v1.Thread) -> Iterator[Line]:
    lineage = thread.lineage
    spent = thread.usage.ListFields()
    facts = [
        ("id", thread.id),
        ("fingerprint", thread.fingerprint),
        ("title", words.title(thread)),
        ("summary", safetext.flowed(thread.summary)),
        *((name, getattr(thread, name)) for name in ("cwd", "provider", "model", "app", "user")),
        ("tags", ", ".join(thread.tags)),
        *(("metadata", f"{key}={value}") for key, value in sorted(thread.metadata.items())),
        ("status", ", ".join(words.marks(thread))),
        ("forked from", lineage.source_id and f"{lineage.source_id} at turn {lineage.at}"),
        ("created", words.local(thread.created_at)),
        ("updated", words.local(thread.updated_at)),
        ("ttl", str(thread.ttl.ToTimedelta() or "never") if thread.HasField("ttl") else ""),
        ("turns", f"{thread.turn_count:,} ({words.count(thread.message_count, 'message')})"),
        ("inbox", words.count(thread.inbox_count, "turn") if thread.inbox_count else ""),
        *(("usage", f"{value:,} {field.name.replace('_', ' ')}") for field, value in spent),
        ("head", thread.head),
    ]
    return ([Span(f"{name:13}", "dim"), Span(value)] for name, value in facts if value)
