"""`context`: a thread as the fields of a model's request."""

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import MESSAGE_FORMATS, thread_argument
from threadd.client.arguments import position


@click.command()
@thread_argument()
@click.option(
    "--format",
    "format_name",
    type=MESSAGE_FORMATS,
    default="openai-chat",
    help="The API to address. Default: openai-chat.",
)
@click.option("--max-tokens", type=values.count, metavar="N", help="A budget in estimated tokens.")
@click.option("--max-turns", type=values.count, metavar="N", help="A budget in turns.")
@click.option(
    "--stable", is_flag=True, help="Move the window in steps, for the provider's prompt cache."
)
@click.option(
    "--cache", type=click.Choice(["5m", "1h"]), help="Place Anthropic's cache marks, for this long."
)
@click.option(
    "--end-with-user", is_flag=True, help="Add a user message if the assistant would speak last."
)
@click.option("--at", type=values.turn, metavar="SEQ", help="As if it ended with this turn or id.")
@pass_invocation
def context(
    invocation: Invocation,
    thread: str,
    format_name: str,
    max_tokens: int | None,
    max_turns: int | None,
    stable: bool,
    cache: str | None,
    end_with_user: bool,
    at: int | str | None,
) -> None:
    """Print a thread as JSON that is ready to send to a model.

    What was left out or repaired goes to standard error; with --json, into the object.
    """
    request = v1.ContextRequest(
        thread_id=invocation.thread(thread).id,
        format=format_name,
        max_tokens=max_tokens,
        max_turns=max_turns,
        stable=stable,
        cache=cache,
        end_with_user=end_with_user,
        **position("at", at),
    )
    reply = invocation.db.call(request)
    if invocation.json:
        jsonlines.emit(reply)
        return
    jsonlines.print_value(reply.request)
    output.note(f"About {words.count(reply.estimated_tokens, 'token')}.")
    for span in reply.omitted:
        output.note(f"Left out {words.turns(span)}.")
    replacers = _replacers(invocation, request.thread_id, reply, at)
    for span in reply.replaced:
        output.note(f"{_cause(span, replacers)} {words.turns(span)}.")
    for repair in reply.repairs:
        output.note(f"Repaired turn {repair.seq}: {repair.detail}")
    if reply.ends_with_assistant and format_name == "anthropic":
        output.note("The assistant speaks last, which newer models refuse; see --end-with-user.")
    if reply.over_budget:
        output.warn("the system prompt and the newest exchange alone exceed the budget")


def _replacers(
    invocation: Invocation, thread_id: str, reply: v1.ContextResponse, at: int | str | None
) -> list[v1.Turn]:
    """The turns that replace others, and are not replaced themselves."""
    if not reply.replaced:
        return []
    later = v1.Range(first=reply.replaced[0].first, **position("last", at))
    request = v1.ReadRequest(thread_id=thread_id, range=later, view=v1.View.VIEW_PARTS)
    return [
        turn
        for page in invocation.db.stream(request)
        for turn in page.turns
        if turn.HasField("replaces")
        and not any(span.first <= turn.seq <= span.last for span in reply.replaced)
    ]


def _cause(span: v1.Range, replacers: list[v1.Turn]) -> str:
    """An event only takes turns out, and any other turn stands for them."""
    own = [t for t in replacers if t.replaces.first <= span.last and span.first <= t.replaces.last]
    events = sum(turn.role == "event" for turn in own)
    if not events:
        return "A summary stands for"
    if events == len(own):
        return "A rewind or another event took out"
    return "A summary and an event replace"
