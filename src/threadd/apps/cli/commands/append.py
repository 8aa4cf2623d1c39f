"""`append` and `enqueue`: add text, or a provider's own messages, to a thread."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import READABLE_FORMATS, FreeText, Function, thread_argument
from threadd.apps.cli.stdin import given_text
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, NotFound

ROLES = ["system", "user", "assistant", "tool", "event"]
_SEPARATOR = re.compile(r"[\s,]*")


def _takes_turns(command: Function) -> Function:
    """Add the arguments that describe turns, and pass the command the thread's id and the turns."""

    @thread_argument()
    @click.argument("text", nargs=-1)
    @click.option("--role", type=click.Choice(ROLES, case_sensitive=False), help="Default: user.")
    @click.option(
        "--format",
        "format_name",
        type=READABLE_FORMATS,
        help="TEXT is this provider's JSON: a message, an array of them, or one a line.",
    )
    @click.option("--author", metavar="NAME", help="Who wrote it.")
    @click.option("--model", metavar="NAME", help="The model that wrote it.")
    @click.option("--id", metavar="ID", help="The turn's id, so that a repeat adds nothing.")
    @click.option("--create", is_flag=True, help="Make the thread if there is none.")
    @functools.wraps(command)
    @pass_invocation
    def run(
        invocation: Invocation,
        /,
        thread: str,
        text: tuple[str, ...],
        role: str | None,
        format_name: str | None,
        **options: Any,
    ) -> None:
        if role and format_name:
            raise click.UsageError("--role does not go with --format: each message has its own")
        try:
            thread = invocation.thread(thread).id
        except NotFound:
            if not options["create"]:
                raise
        turns = _turns(given_text(*text), role or "user", format_name)
        fields = v1.Turn(**{name: options.pop(name) for name in ("id", "author", "model")})
        if fields.id and len(turns) > 1:
            raise click.UsageError(f"--id names one turn, but there are {len(turns)}")
        for turn in turns:
            turn.MergeFrom(fields)
        command(invocation, thread, turns, **options)

    return run


@click.command(cls=FreeText)
@click.option("--expected-head", metavar="HEAD", help="Fail if the history has moved on from this.")
@_takes_turns
def append(
    invocation: Invocation,
    thread: str,
    turns: list[v1.Turn],
    create: bool,
    expected_head: str | None,
) -> None:
    """Add a turn, and print its seq. Without TEXT, reads standard input."""
    request = v1.AppendRequest(thread_id=thread, turns=turns, expected_head=expected_head)
    reply = _send(invocation, request, create)
    if invocation.json:
        jsonlines.emit(reply)
    else:
        for seq in reply.seqs:
            output.say(str(seq))


@click.command(cls=FreeText)
@_takes_turns
def enqueue(invocation: Invocation, thread: str, turns: list[v1.Turn], create: bool) -> None:
    """Put a turn in the inbox, even while the thread is leased.

    Without TEXT, reads standard input.
    """
    invocation.answer(_send(invocation, v1.EnqueueRequest(thread_id=thread, turns=turns), create))


def _send(
    invocation: Invocation, request: v1.AppendRequest | v1.EnqueueRequest, create: bool
) -> Any:
    if not create:
        return invocation.db.call(request)
    # The writes share one batch, so that a refused turn leaves no empty thread behind.
    creation = v1.CreateRequest(id=request.thread_id, exist_ok=True)
    return invocation.db.batch([creation, request], atomic=True)[-1]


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
