"""`search`: the threads that best match a query, with the matches marked."""

from collections.abc import Iterable, Iterator

import click

from threadd import v1
from threadd.apps import searching
from threadd.apps.cli import jsonlines, layout, output, safetext, values, words
from threadd.apps.cli.commands import recall
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import FreeText, filter_options, limit_option
from threadd.apps.cli.output import Line, Span, Style
from threadd.apps.cli.transcript import turn_label
from threadd.common.errors import Error


@click.command(cls=FreeText)
@click.argument("query", nargs=-1, required=True)
@limit_option(searching.HITS_PER_PAGE)
@click.option("--offset", type=values.count, default=0, metavar="N", help="Skip this many first.")
@recall.role_option
@recall.thread_option
@click.option(
    "--turns", type=values.count, metavar="N", help="Turns to show of each: 3; with --thread, 20."
)
@filter_options
@pass_invocation
def search(
    invocation: Invocation,
    query: tuple[str, ...],
    limit: int,
    offset: int,
    role: str | None,
    thread: str | None,
    turns: int | None,
    chosen: v1.Filter,
) -> None:
    """Find threads by what was said in them.

    A QUERY has words, '"exact phrases"', prefix*, -excluded words and OR. Any text will do.
    If no thread has it all, the nearest passages are shown, as by `recall`.
    """
    request = v1.SearchRequest(
        query=" ".join(query),
        filter=chosen,
        role=role,
        thread_id=None if thread is None else invocation.thread(thread).id,
        limit=limit,
        offset=offset,
        turns_per_hit=20 if thread and turns is None else turns,
    )
    hits = [hit for page in invocation.db.stream(request) for hit in page.hits]
    if invocation.json:
        for hit in hits:
            jsonlines.emit(hit)
    elif output.on_terminal():
        for hit in hits:
            for line in _lines(hit):
                output.say(*line)
    else:
        layout.table([], (row for hit in hits for row in _rows(hit)))

    if not (hits or offset or invocation.json) and (passages := _nearest(invocation, request)):
        output.note(Span("No thread matches. Here is what `threadd recall` finds instead:", "dim"))
        # A script takes each line of the output for a match, so a pipe must get none of these.
        recall.show(passages, output.say if output.on_terminal() else output.note)
    elif not invocation.json or output.on_terminal():
        more = "; --limit 0 looks for more" if limit and len(hits) == limit else ""
        found = f"{words.count(len(hits), 'thread')}{more}." if hits else "No thread matches."
        output.note(Span(found, "dim"))


def _nearest(invocation: Invocation, search: v1.SearchRequest) -> list[v1.Passage]:
    try:
        return recall.ask(invocation, searching.nearest(search))
    except Error:  # The search did answer, perhaps from a daemon that is too old for Recall.
        return []


def _lines(hit: v1.Hit) -> Iterator[Line]:
    thread, room = hit.thread, layout.width()
    facts = f"  {words.when(thread.updated_at)} · {words.count(thread.message_count, 'message')}"
    title = _marked(hit.title, "bold") or [Span(words.title(thread) or thread.id, "bold")]
    heading = [Span(thread.fingerprint, "yellow"), Span("  "), *title]
    yield [*layout.cut_line(heading, max(room - len(facts), room // 2)), Span(facts, "dim")]

    labels = [(turn_label(turn, indent="  "), turn.snippet) for turn in hit.turns]
    if _matches(hit.summary):
        labels.insert(0, ([Span("  summary", "dim")], hit.summary))
    lengths = [sum(len(span.text) for span in label) for label, _ in labels]
    for (label, pieces), length in zip(labels, lengths, strict=True):
        padding = Span(" " * (max(lengths) - length + 2))
        snippet = _from_first_match(_marked(pieces, ""), room - max(lengths) - 2)
        yield layout.cut_line([*label, padding, *snippet], room)
    yield []


def _rows(hit: v1.Hit) -> Iterator[list[str]]:
    places = [(str(turn.seq), turn.role, turn.snippet) for turn in hit.turns]
    if _matches(hit.summary):
        places.insert(0, ("0", "summary", hit.summary))
    if not places or (_matches(hit.title) and not hit.thread.title_generated):
        places.insert(0, ("0", "title", hit.title))
    for seq, role, pieces in places:
        text = safetext.flowed("".join(piece.text for piece in pieces)).strip()
        yield [hit.thread.fingerprint, hit.thread.id, seq, role, text]


def _matches(pieces: Iterable[v1.Piece]) -> bool:
    return any(piece.matched for piece in pieces)


def _marked(pieces: Iterable[v1.Piece], style: Style) -> Line:
    return [Span(safetext.flowed(p.text), "match" if p.matched else style) for p in pieces]


def _from_first_match(snippet: Line, room: int) -> Line:
    """Drop the start of a snippet that is too long, so that its match stays in view."""
    first = next((at for at, span in enumerate(snippet) if span.style == "match"), 0)
    lead, rest = "".join(span.text for span in snippet[:first]), snippet[first:]
    spare = room - sum(layout.cells(span.text) for span in rest)
    return [Span(layout.cut(lead, max(room // 3, spare), keep_end=True)), *rest]
