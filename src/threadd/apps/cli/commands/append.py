"""`append`: adds text, or a provider's own messages, to a thread."""

import re
from collections.abc import Iterator

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import MESSAGE_FORMATS, FreeText, thread_argument
from threadd.apps.cli.stdin import given_text
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, NotFound

ROLES = ["system", "user", "assistant", "tool", "event"]
_SEPARATOR = re.compile(r"[\s,]*")


@click.command(cls=FreeText)
@thread_argument()
@click.argument("text", nargs=-1)
@click.option("--role", type=click.Choice(ROLES, case_sensitive=False), help="Default: user.")
@click.option(
    "--format",
    "format_name",
    type=MESSAGE_FORMATS,
    help="TEXT is this provider's JSON: a message, an array of them, or one a line.",
)
@click.option("--author", metavar="NAME", help="Who wrote it.")
@click.option("--model", metavar="NAME", help="The model that wrote it.")
@click.option("--id", "turn_id", metavar="ID", help="The turn's id, so that a repeat adds nothing.")
@click.option("--expected-head", metavar="HEAD", help="Fail if the history has moved on from this.")
@click.option("--create", is_flag=True, help="Make the thread if there is none.")
@pass_invocation
def append(
    invocation: Invocation,
    thread: str,
    text: tuple[str, ...],
    role: str | None,
    format_name: str | None,
    author: str | None,
    model: str | None,
    turn_id: str | None,
    expected_head: str | None,
    create: bool,
) -> None:
    """Add a turn, and print its number. Without TEXT, reads standard input."""
    if role and format_name:
        raise click.UsageError("--role does not go with --format: each message has its own")
    writes = []
    try:
        thread = invocation.thread(thread).id
    except NotFound:
        if not create:
            raise
        writes.append(v1.Write(create=v1.CreateRequest(id=thread, exist_ok=True)))

    turns = _turns(given_text(*text), role or "user", format_name)
    if turn_id and len(turns) > 1:
        raise click.UsageError(f"--id names one turn, but there are {len(turns)}")
    for turn in turns:
        turn.MergeFrom(v1.Turn(id=turn_id, author=author, model=model))
    request = v1.AppendRequest(thread_id=thread, turns=turns, expected_head=expected_head)
    if writes:
        # The writes share one batch, so that a refused turn leaves no empty thread behind.
        batch = v1.BatchRequest(writes=[*writes, v1.Write(append=request)], atomic=True)
        reply = invocation.db.call(batch).results[-1].append
    else:
        reply = invocation.db.call(request)

    if invocation.json:
        jsonlines.emit(reply)
    else:
        for seq in reply.seqs:
            output.say(str(seq))


def _turns(text: str, role: str, format_name: str | None) -> list[v1.Turn]:
    if format_name:
        natives = [v1.Native(format=format_name, data=data.encode()) for data in _messages(text)]
        turns = [v1.Turn(native=native) for native in natives]
    else:
        turns = [v1.Turn(role=role, parts=[v1.Part(text=text)])] if text.strip() else []
    if not turns:
        raise InvalidInput("there is nothing to append: the input is empty")
    return turns


def _messages(text: str) -> Iterator[str]:
    """Yield each message's original text, including those inside an array."""
    try:
        for value in _values(text):
            yield from _values(value[1:-1]) if value.startswith("[") else [value]
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the input is not valid JSON: {error}") from None


def _values(text: str) -> Iterator[str]:
    # Only the extent of each value matters here; the daemon judges what is in it.
    decoder = jsontext.PlainDecoder(parse_int=str, parse_float=str)
    end = 0
    while (gap := _SEPARATOR.match(text, end)) and gap.end() < len(text):
        _, end = decoder.raw_decode(text, gap.end())
        yield text[gap.end() : end]
