"""`recall`: the passages that best answer a question."""

from collections.abc import Callable, Iterator

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext, values, words
from threadd.apps.cli.completion import complete_thread
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import FreeText, filter_options
from threadd.apps.cli.output import Line, Span
from threadd.apps.cli.transcript import Transcript

role_option = click.option(
    "--role",
    type=click.Choice(["system", "user", "assistant", "tool"], case_sensitive=False),
    help="Only in turns with this role.",
)
thread_option = click.option(
    "--thread", metavar="THREAD", shell_complete=complete_thread, help="Only in this thread."
)


@click.command(cls=FreeText)
@click.argument("question", nargs=-1, required=True)
@click.option(
    "--limit",
    type=values.count,
    metavar="N",
    help="At most this many passages. Default: 10; with --max-tokens, 100.",
)
@click.option("--max-tokens", type=values.count, metavar="N", help="Fit them in this many tokens.")
@click.option(
    "--per-thread",
    type=values.count,
    metavar="N",
    help="At most this many from each thread: 1; with --thread, 10.",
)
@click.option(
    "--neighbours", type=values.count, metavar="N", help="Messages on each side of the best: 1."
)
@role_option
@thread_option
@click.option(
    "--exclude-thread",
    metavar="THREAD",
    shell_complete=complete_thread,
    help="Leave out this thread.",
)
@filter_options
@pass_invocation
def recall(
    invocation: Invocation,
    question: tuple[str, ...],
    limit: int | None,
    max_tokens: int | None,
    per_thread: int | None,
    neighbours: int | None,
    role: str | None,
    thread: str | None,
    exclude_thread: str | None,
    chosen: v1.Filter,
) -> None:
    """Ask a question, and get the passages that answer it.

    Unlike a search, it does not need every word. A pipe gets text that is ready for a prompt.
    """
    request = v1.RecallRequest(
        question=" ".join(question),
        filter=chosen,
        limit=limit,
        max_tokens=max_tokens,
        passages_per_thread=10 if thread and per_thread is None else per_thread,
        neighbours=neighbours,
        role=role,
        thread_id=None if thread is None else invocation.thread(thread).id,
        exclude_thread_id=None if exclude_thread is None else invocation.thread(exclude_thread).id,
    )
    passages = ask(invocation, request)
    if invocation.json:
        for passage in passages:
            jsonlines.emit(passage)
    elif passages:
        show(passages, output.say)
    else:
        within = f" within {words.count(max_tokens, 'token')}" if max_tokens else ""
        output.note(Span(f"No passage matches{within}.", "dim"))


def ask(invocation: Invocation, request: v1.RecallRequest) -> list[v1.Passage]:
    pages = invocation.db.stream(request).all()
    if notice := pages[0].notice:
        output.warn(notice)
    return [passage for page in pages for passage in page.passages]


def show(passages: list[v1.Passage], write: Callable[..., None]) -> None:
    for passage in passages:
        for line in _for_people(passage) if output.on_terminal() else _for_prompts(passage):
            write(*line)


def _for_people(passage: v1.Passage) -> Iterator[Line]:
    thread, transcript = passage.thread, Transcript(full=True, margin=Span("  "))
    title = Span(safetext.flowed(words.title(thread) or thread.id), "bold")
    yield layout.cut_line([Span(thread.fingerprint, "yellow"), Span("  "), title], layout.width())
    for turn in passage.turns:
        yield from transcript.turn(turn)


def _for_prompts(passage: v1.Passage) -> Iterator[Line]:
    yield from ([Span(line)] for line in passage.text.split("\n"))
    yield []
