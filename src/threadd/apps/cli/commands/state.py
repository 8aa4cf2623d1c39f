"""`state`: JSON values by key, of a thread, a user, an app or the namespace."""

import sys

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext
from threadd.apps.cli.invocation import Invocation, pass_invocation, shared_options
from threadd.apps.cli.layout import Column
from threadd.apps.cli.options import FreeText
from threadd.apps.cli.scopes import scoped
from threadd.apps.cli.stdin import given_text
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted


@click.group()
@shared_options
def state() -> None:
    """Get and set the state of a thread, user, app or the namespace.

    Through a thread, `user:KEY` is its user's and `app:KEY` its app's.
    """


@state.command()
@pass_invocation
@scoped("[KEY]", most=1)
def get(invocation: Invocation, scope: v1.Scope, *keys: str) -> None:
    """Print one value as JSON, or all keys with their values."""
    found = invocation.db.call(v1.GetStateRequest(scope=scope, keys=keys)).values
    if keys and not found:
        raise click.ClickException(f"the key {quoted(keys[0])} is not set")
    pairs = [(key, jsonlines.compact(found[key])) for key in sorted(found)]
    if invocation.json:
        for key, value in pairs:
            jsonlines.emit_text(f'{{"key":{jsontext.dumps(key)},"value":{value}}}')
    elif keys:
        jsonlines.print_value(pairs[0][1])
    else:
        columns = [Column("KEY", "yellow", share=1), Column("VALUE", share=2)]
        layout.table(columns, ((key, safetext.json(value)) for key, value in pairs))


@state.command("set", cls=FreeText)
@click.option("--text", is_flag=True, help="VALUE is plain text, to store as a JSON string.")
@click.option("--if", "expected", metavar="JSON", help="Only if the key holds this value now.")
@click.option("--if-unset", is_flag=True, help="Only if the key is not set.")
@pass_invocation
@scoped("KEY VALUE", least=2, most=2)
def set_(
    invocation: Invocation,
    scope: v1.Scope,
    key: str,
    value: str,
    text: bool,
    expected: str | None,
    if_unset: bool,
) -> None:
    """Set a key to a JSON value. With `-`, reads it from standard input."""
    if if_unset and expected is not None:
        raise click.UsageError("--if and --if-unset do not go together")
    value = jsontext.dumps(given_text(value)) if text else given_text(value)
    try:
        jsontext.loads(value, "VALUE", max_depth=sys.maxsize)
    except InvalidInput as error:
        raise InvalidInput(f"{error}; to store it as a string, pass --text") from None
    request = v1.SetStateRequest(scope=scope, values={key: value})
    if if_unset or expected is not None:
        request.expected[key] = expected or ""
    invocation.answer(invocation.db.call(request))
    if key.startswith("temp:"):
        output.warn("a key that starts with temp: is never stored")


@state.command()
@pass_invocation
@scoped("KEY...", least=1, most=None)
def rm(invocation: Invocation, scope: v1.Scope, *keys: str) -> None:
    """Delete keys."""
    invocation.answer(invocation.db.call(v1.SetStateRequest(scope=scope, delete_keys=keys)))


@state.command(cls=FreeText)
@pass_invocation
@scoped("[TEMPLATE]", most=1)
def render(invocation: Invocation, scope: v1.Scope, *template: str) -> None:
    """Fill in {key}, {user:key}, {key?} and {artifact.NAME}.

    Without TEMPLATE, reads standard input.
    """
    reply = invocation.db.call(v1.RenderRequest(scope=scope, template=given_text(*template)))
    if invocation.json:
        jsonlines.emit(reply)
    else:
        sys.stdout.write(safetext.block(reply.text) + "\n")
