"""`annotate`: named JSON values on a turn."""

import click

from threadd import v1
from threadd.apps.cli import values
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import thread_argument
from threadd.client.arguments import position


@click.command()
@thread_argument()
@click.argument("turn", type=values.turn)
@click.argument("pairs", metavar="[NAME=VALUE]...", type=values.annotation, nargs=-1)
@click.option(
    "--unset", metavar="NAME", type=values.text, multiple=True, help="Delete this one. Repeatable."
)
@pass_invocation
def annotate(
    invocation: Invocation,
    thread: str,
    turn: int | str,
    pairs: tuple[tuple[str, str], ...],
    unset: tuple[str, ...],
) -> None:
    """Rate or label a turn, given by its seq or id.

    VALUE is JSON, such as 1 or true. Anything else is stored as text.
    """
    if not (pairs or unset):
        raise click.UsageError("give NAME=VALUE, or --unset NAME")
    request = v1.AnnotateRequest(
        thread_id=invocation.thread(thread).id,
        values=dict(pairs),
        delete_names=unset,
        **position("turn", turn),
    )
    invocation.answer(invocation.db.call(request))
