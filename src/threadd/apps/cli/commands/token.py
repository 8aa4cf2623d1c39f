"""`token`: manages the access tokens that callers need over TCP."""

import secrets

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation, shared_options
from threadd.apps.cli.layout import Column
from threadd.common.errors import quoted

# The prefix lets people and secret scanners recognize a threadd token.
_PREFIX = "threadd_"
_ACCESS = {
    "read": v1.Access.ACCESS_READ,
    "write": v1.Access.ACCESS_WRITE,
    "admin": v1.Access.ACCESS_ADMIN,
}


@click.group()
@shared_options
def token() -> None:
    """Make, list and revoke the tokens that `serve --listen` asks for."""


@token.command()
@click.argument("name", type=values.name)
@click.option(
    "--access",
    type=click.Choice(list(_ACCESS)),
    default="read",
    help="What it allows. Default: read.",
)
@click.option(
    "--for",
    "namespaces",
    type=values.name,
    multiple=True,
    metavar="NAMESPACE",
    help="A namespace that it reaches; repeatable. Default: the current one.",
)
@click.option("--all-namespaces", is_flag=True, help="It reaches every namespace.")
@pass_invocation
def create(
    invocation: Invocation,
    name: str,
    access: str,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
) -> None:
    """Make a token and print its secret, which cannot be shown again."""
    if namespaces and all_namespaces:
        raise click.UsageError("--for and --all-namespaces do not go together")
    asked = v1.Token(
        name=name,
        access=_ACCESS[access],
        namespaces=() if all_namespaces else namespaces or [invocation.db.namespace],
        all_namespaces=all_namespaces,
    )
    secret = _PREFIX + secrets.token_urlsafe(32)
    made = invocation.db.call(v1.CreateTokenRequest(token=asked, secret=secret)).token
    if invocation.json:
        jsonlines.emit({"token": made, "secret": secret})
    else:
        output.say(secret)
        output.note(
            f"{quoted(name)} has {access} access to {_namespaces(made)}. Give its bearer the secret"
            " as THREADD_TOKEN; it cannot be shown again."
        )


@token.command()
@pass_invocation
def ls(invocation: Invocation) -> None:
    """List the store's tokens."""
    pages = invocation.db.stream(v1.ListTokensRequest())
    tokens = [found for page in pages for found in page.tokens]
    if invocation.json:
        for found in tokens:
            jsonlines.emit(found)
        return
    if not tokens:
        output.note("There are no tokens; `threadd token create NAME` makes one.")
    names = {level: name for name, level in _ACCESS.items()}
    layout.table(
        [Column("NAME", "yellow"), Column("ACCESS"), Column("CREATED"), Column("FOR", share=1)],
        ((it.name, names[it.access], words.when(it.created_at), _namespaces(it)) for it in tokens),
    )


@token.command()
@click.argument("name", type=values.name)
@pass_invocation
def revoke(invocation: Invocation, name: str) -> None:
    """Delete a token, and end the streams that it has open."""
    reply = invocation.db.call(v1.RevokeTokenRequest(name=name))
    if not reply.existed:
        raise click.ClickException(
            f"no token is named {quoted(name)}; `threadd token ls` lists them"
        )
    invocation.answer(reply, note=f"Revoked {quoted(name)}.")


def _namespaces(token: v1.Token) -> str:
    return "all namespaces" if token.all_namespaces else ", ".join(map(repr, token.namespaces))
