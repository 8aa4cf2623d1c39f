"""`tree` and `diff`: how forks are related."""

from collections.abc import Iterator

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext, words
from threadd.apps.cli.commands.show import events_option, full_option, pager_option, read
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import thread_argument
from threadd.apps.cli.output import Line, Span
from threadd.apps.cli.transcript import Transcript
from threadd.common.errors import quoted

# A fork deeper than this is not indented further. Its depth is printed instead.
MAX_INDENT_DEPTH = 8


@click.command()
@thread_argument()
@pager_option
@pass_invocation
def tree(invocation: Invocation, thread: str, pager: bool) -> None:
    """Draw a thread's whole family of forks."""
    asked = invocation.thread(thread)
    pages = invocation.db.stream(v1.TreeRequest(thread_id=asked.id))
    family = (relative for page in pages for relative in page.relatives)
    if invocation.json:
        for relative in family:
            jsonlines.emit(relative)
    elif output.on_terminal():
        layout.page(_drawn(list(family), asked.uid), pager)
    else:
        layout.table([], map(_row, family))


def _row(relative: v1.Relative) -> list[str]:
    thread, lineage = relative.thread, relative.lineage
    counts = map(str, (lineage.depth, lineage.at, thread.turn_count))
    title = words.title(thread) if relative.HasField("thread") else "(deleted)"
    return [thread.fingerprint or "-", relative.id, lineage.source_id or "-", *counts, title]


def _drawn(family: list[v1.Relative], asked_uid: str) -> Iterator[Line]:
    last_child = {relative.lineage.source_uid: relative.uid for relative in family}
    # By uid: a thread's depth, the prefix that its descendants are drawn with, and its title.
    placed: dict[str, tuple[int, str, str]] = {}
    for relative in family:
        title = words.title(relative.thread)
        depth, branch, trunk, source_title = 0, "", "", ""
        if source := placed.get(relative.lineage.source_uid):
            depth, trunk, source_title = source[0] + 1, source[1], source[2]
            last = last_child[relative.lineage.source_uid] == relative.uid
            if depth > MAX_INDENT_DEPTH:
                branch = f"{trunk}[{depth}] "
            else:
                branch = trunk + ("└─ " if last else "├─ ")
                trunk += "   " if last else "│  "
        placed[relative.uid] = depth, trunk, title
        line = [Span(branch, "dim"), *_described(relative, relative.uid == asked_uid)]
        line += [Span(f"  {title}")] if title and title != source_title else []
        yield layout.cut_line(line, layout.width())


def _described(relative: v1.Relative, asked: bool) -> Line:
    thread = relative.thread
    facts = [f"at {relative.lineage.at}"] if relative.HasField("lineage") else []
    if not relative.HasField("thread"):
        return [Span("  ".join(["(deleted)", safetext.inline(relative.id), *facts]), "dim")]
    name = safetext.inline(words.name(relative.id))
    return [
        Span(thread.fingerprint, "match" if asked else "yellow"),
        Span(" * " if asked else "  ", "match" if asked else ""),
        Span(name and f"{name}  ", "dim"),
        Span(", ".join([*facts, words.count(thread.turn_count, "turn")]), "cyan"),
    ]


@click.command()
@thread_argument()
@thread_argument("other", required=False)
@click.option("--stat", is_flag=True, help="Only say which turns differ.")
@full_option
@events_option
@pager_option
@pass_invocation
def diff(
    invocation: Invocation,
    thread: str,
    other: str | None,
    stat: bool,
    full: bool,
    events: bool,
    pager: bool,
) -> None:
    """Show where two threads diverge, or a fork and its source."""
    left = invocation.thread(thread)
    left, right = (
        (_source(invocation, left), left) if other is None else (left, invocation.thread(other))
    )
    difference = invocation.db.call(v1.DiffRequest(left_id=left.id, right_id=right.id))
    if invocation.json:
        jsonlines.emit(difference)
        return
    sides = [
        (left, difference.left, Span("- ", "red")),
        (right, difference.right, Span("+ ", "green")),
    ]

    def lines() -> Iterator[Line]:
        yield [Span(f"{words.count(difference.shared, 'turn')} shared", "bold")]
        for side, span, margin in sides:
            own = words.turns(span) if span.last else "no turns of its own"
            yield [margin, Span(side.fingerprint, "yellow"), Span(f"  {side.id}: {own}")]
        for side, span, margin in sides:
            if span.last and not stat:
                yield []
                transcript = Transcript(full, margin)
                for turn in read(invocation, v1.ReadRequest(thread_id=side.id, range=span), events):
                    yield from transcript.turn(turn)

    layout.page(lines(), pager)


def _source(invocation: Invocation, fork: v1.Thread) -> v1.Thread:
    reply: v1.LineageResponse = invocation.db.call(v1.LineageRequest(thread_id=fork.id))
    ancestors = reply.ancestors
    if ancestors and ancestors[0].HasField("thread"):
        return ancestors[0].thread
    problem = "has lost its source" if fork.HasField("lineage") else "is not a fork"
    raise click.ClickException(f"thread {quoted(fork.id)} {problem}; name another to compare with")
