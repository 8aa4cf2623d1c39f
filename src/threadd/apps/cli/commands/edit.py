"""`new`, `edit` and `fork`: the commands that make a thread or set its fields."""

import click

from threadd import v1
from threadd.apps.cli import output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import field_options, thread_argument

_id_option = click.option(
    "--id", "new_id", type=values.name, metavar="ID", help="Its id. Default: a random one."
)


@click.command()
@_id_option
@click.option("--exist-ok", is_flag=True, help="If a thread has this id, leave it as it is.")
@field_options
@pass_invocation
def new(
    invocation: Invocation, new_id: str | None, exist_ok: bool, fields: v1.ThreadFields
) -> None:
    """Make an empty thread, and print its id."""
    request = v1.CreateRequest(id=new_id, fields=fields, exist_ok=exist_ok)
    made = invocation.db.call(request).thread
    invocation.answer(made, say=made.id)


@click.command()
@thread_argument()
@click.option("--remove-tag", multiple=True, metavar="TAG", help="Remove a tag. Repeatable.")
@click.option("--remove-meta", multiple=True, metavar="KEY", help="Remove metadata. Repeatable.")
@click.option("--clear-ttl", is_flag=True, help="Follow the daemon's ttl again.")
@field_options
@pass_invocation
def edit(
    invocation: Invocation,
    thread: str,
    remove_tag: tuple[str, ...],
    remove_meta: tuple[str, ...],
    clear_ttl: bool,
    fields: v1.ThreadFields,
) -> None:
    """Change a thread's title, tags, metadata or other fields."""
    if not (fields.ListFields() or remove_tag or remove_meta or clear_ttl):
        raise click.UsageError("name something to change, such as --title or --tag")
    if clear_ttl and fields.HasField("ttl"):
        raise click.UsageError("--ttl and --clear-ttl do not go together")
    request = v1.UpdateRequest(
        thread_id=invocation.thread(thread).id,
        fields=fields,
        remove_tags=remove_tag,
        remove_metadata=remove_meta,
        clear_ttl=clear_ttl,
    )
    invocation.answer(invocation.db.call(request).thread)


@click.command()
@thread_argument()
@click.option("--at", type=values.turn, metavar="SEQ", help="The last turn to share, by seq or id.")
@_id_option
@click.option(
    "--drop", multiple=True, metavar="KEY", help="Leave out this metadata or state. Repeatable."
)
@field_options
@pass_invocation
def fork(
    invocation: Invocation,
    thread: str,
    at: int | str | None,
    new_id: str | None,
    drop: tuple[str, ...],
    fields: v1.ThreadFields,
) -> None:
    """Branch a thread, at its end or earlier, and print the fork's id."""
    source = invocation.thread(thread)
    request = v1.CreateForkRequest(
        source_id=source.id,
        at=at if isinstance(at, int) else None,
        at_id=at if isinstance(at, str) else None,
        id=new_id,
        drop_keys=drop,
        fields=fields,
        initiator=v1.Initiator(type="user"),
    )
    made = invocation.db.call(request).thread
    invocation.answer(made, say=made.id)
    if output.on_terminal() and not invocation.json:
        shared = words.count(made.lineage.at, "turn")
        output.note(f"{made.fingerprint} shares {shared} with {source.fingerprint}.")
