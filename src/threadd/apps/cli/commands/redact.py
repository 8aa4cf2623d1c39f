"""`redact`: replaces a text, or a turn's content, with a marker."""

from collections.abc import Sequence

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output, values, words
from threadd.apps.cli.completion import complete_thread
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import FreeText, filter_options
from threadd.apps.cli.stdin import given_text
from threadd.client.arguments import position
from threadd.common.errors import quoted


@click.command(cls=FreeText)
@click.argument("text", required=False)
@click.option(
    "--thread", metavar="THREAD", shell_complete=complete_thread, help="Only in this thread."
)
@click.option("--turn", type=values.turn, metavar="SEQ", help="This turn's whole content instead.")
@click.option("--dry-run", is_flag=True, help="Only say where it is.")
@filter_options
@pass_invocation
def redact(
    invocation: Invocation,
    text: str | None,
    thread: str | None,
    turn: int | str | None,
    dry_run: bool,
    chosen: v1.Filter,
) -> None:
    """Replace a secret with [REDACTED], everywhere or in some threads.

    Without TEXT, reads it from standard input, which keeps it out of the shell's history.
    """
    if turn is not None and (text is not None or not thread):
        raise click.UsageError("--turn needs --thread, and takes no TEXT")
    if thread is not None and chosen.ListFields():
        raise click.UsageError("either name a thread, or choose threads with filters")
    request = v1.RedactRequest(filter=chosen, dry_run=dry_run, **position("turn", turn))
    if thread is not None:
        request.thread_id = invocation.thread(thread).id
    if turn is None:
        request.texts.append(given_text(*([] if text is None else [text])))
    report(invocation, run(invocation, request), dry_run)


def run(invocation: Invocation, request: v1.RedactRequest) -> list[v1.Redaction]:
    return [found for page in invocation.db.stream(request) for found in page.redactions]


def report(invocation: Invocation, redactions: Sequence[v1.Redaction], dry_run: bool) -> None:
    """Exits with 1 if something was left."""
    for found in redactions:
        if invocation.json:
            jsonlines.emit(found)
        elif places := [*_turns(found.seqs), *found.places]:
            output.say(f"{owner_name(found.scope)}: {', '.join(places)}")
        for what in found.left:
            output.warn(f"{owner_name(found.scope)}: not rewritten: {what}")
    if not (changed := [found for found in redactions if found.seqs or found.places]):
        output.note("Nothing to redact was found.")
    elif dry_run:
        output.note("Nothing was changed.")
    else:
        threads = words.count(sum(found.scope.HasField("thread_id") for found in changed), "thread")
        output.note(f"Redacted {threads}. `threadd compact` clears the last traces from the disk.")
    if any(found.left for found in redactions):
        raise click.exceptions.Exit(1)


def _turns(seqs: Sequence[int]) -> list[str]:
    return [f"turn{'s' * (len(seqs) > 1)} {' '.join(map(str, seqs))}"] if seqs else []


def owner_name(scope: v1.Scope) -> str:
    match scope.WhichOneof("owner"):
        case "thread_id":
            return f"thread {quoted(scope.thread_id)}"
        case "user":
            return f"user {quoted(scope.user.user)} of app {quoted(scope.user.app)}"
        case "app":
            return f"app {quoted(scope.app)}"
    return "the namespace"
