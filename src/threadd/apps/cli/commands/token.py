"""`token`: manages the access tokens that callers need over TCP."""

import secrets
from contextlib import suppress
from datetime import timedelta

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation, shared_options
from threadd.apps.cli.layout import Column
from threadd.common.errors import InvalidInput, quoted

# The prefix lets people and secret scanners recognize a threadd token.
_PREFIX = "threadd_"
_ACCESS = {
    "read": v1.Access.ACCESS_READ,
    "write": v1.Access.ACCESS_WRITE,
    "admin": v1.Access.ACCESS_ADMIN,
}


def _rate(argument: str) -> v1.RateLimit:
    calls, _, per = (part.strip() for part in argument.partition("/"))
    try:
        limit = v1.RateLimit(calls=values.count(calls))
        limit.period.FromTimedelta(values.duration(per if per[:1].isdigit() else f"1{per}"))
    except ValueError:
        raise ValueError(f"{argument!r} is not a rate such as 20/s, 600/min or 100/10s") from None
    return limit


@click.group()
@shared_options
def token() -> None:
    """Make, list and revoke the tokens for access over the network."""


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
@click.option("--user", type=values.name, metavar="NAME", help="Confine it to this user's data.")
@click.option("--thread", type=values.name, metavar="THREAD", help="Confine it to this thread.")
@click.option(
    "--expires",
    type=values.duration,
    metavar="DURATION",
    help="How long it lasts, such as 1h or 90d. Default: until it is revoked.",
)
@click.option(
    "--rate-limit", type=_rate, metavar="CALLS/PERIOD", help="How often it may call: 600/min."
)
@pass_invocation
def create(
    invocation: Invocation,
    name: str,
    access: str,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    user: str | None,
    thread: str | None,
    expires: timedelta | None,
    rate_limit: v1.RateLimit | None,
) -> None:
    """Make a token and print its secret, which cannot be shown again."""
    if namespaces and all_namespaces:
        raise click.UsageError("--for and --all-namespaces do not go together")
    asked = v1.Token(
        name=name,
        access=_ACCESS[access],
        namespaces=() if all_namespaces else namespaces or [invocation.db.namespace],
        all_namespaces=all_namespaces,
        user=user,
        thread_id=thread,
        rate_limit=rate_limit,
    )
    secret = _PREFIX + secrets.token_urlsafe(32)
    if all(each is None for each in (user, thread, expires, rate_limit)):
        request = v1.CreateTokenRequest(token=asked, secret=secret)
    else:
        request = v1.CreateTokenRequest(restricted_token=asked, secret=secret)
        if expires is not None:
            request.ttl.FromTimedelta(expires)
    try:
        made = invocation.db.call(request).token
    except InvalidInput:
        # A daemon that knows no restricted token lacks this call too, and that error says so.
        with suppress(InvalidInput):
            invocation.db.call(v1.MintTokenRequest())
        raise
    if invocation.json:
        jsonlines.emit({"token": made, "secret": secret})
    else:
        output.say(secret)
        terms = ", ".join([_namespaces(made), *_notes(made)])
        output.note(
            f"{quoted(name)} has {access} access to {terms}. Give its bearer the secret"
            " as THREADD_TOKEN; it cannot be shown again."
        )


@token.command()
@pass_invocation
def ls(invocation: Invocation) -> None:
    """List the store's tokens, other than those that a back end minted."""
    pages = invocation.db.stream(v1.ListTokensRequest())
    tokens = [found for page in pages for found in page.tokens]
    if invocation.json:
        for found in tokens:
            jsonlines.emit(found)
        return
    if not tokens:
        output.note("There are no tokens; `threadd token create NAME` makes one.")
    names = {level: name for name, level in _ACCESS.items()}
    columns = [
        Column("NAME", "yellow"),
        Column("ACCESS"),
        Column("CREATED"),
        Column("FOR", share=1),
    ]
    rows = [
        [it.name, names[it.access], words.when(it.created_at), _namespaces(it)] for it in tokens
    ]
    if any(map(_notes, tokens)):
        columns.append(Column("NOTES", share=3))
        for row, it in zip(rows, tokens, strict=True):
            row.append(", ".join(_notes(it)))
    layout.table(columns, rows)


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


def _notes(token: v1.Token) -> list[str]:
    limit = token.rate_limit
    time = words.local if output.on_terminal() else words.when
    notes = {
        "user": f"only the user {quoted(token.user)}",
        "thread_id": f"only the thread {quoted(token.thread_id)}",
        "rate_limit": f"{limit.calls} calls in {limit.period.ToJsonString()}",
        "expires_at": f"until {time(token.expires_at)}",
        "restored_at": f"restored from a backup on {time(token.restored_at)}",
    }
    return [notes[field.name] for field, _ in token.ListFields() if field.name in notes]
