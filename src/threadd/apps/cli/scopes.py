"""Parses the owner of state or artifacts: a leading THREAD, or --user, --app or --global."""

import functools
from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from threadd import v1
from threadd.apps.cli.completion import complete_thread
from threadd.apps.cli.invocation import Invocation, decoded
from threadd.apps.cli.options import Function


def scoped(
    usage: str = "", least: int = 0, most: int | None = 0, optional: bool = False, raw: bool = False
) -> Callable[[Function], Function]:
    """Call a command with its scope, then its own arguments, which `usage` names.

    With `optional` the scope may be empty. With `raw` the arguments are paths, which need not be
    text. Put it below `pass_invocation`. It parses the arguments itself, because click cannot
    declare an argument that an option replaces.
    """

    def decorate(function: Function) -> Function:
        @click.argument(
            "arguments",
            nargs=-1,
            type=click.UNPROCESSED,
            metavar=f"[THREAD] {usage}".strip(),
            shell_complete=_complete,
        )
        @click.option("--user", metavar="NAME", help="Instead of THREAD: this user of --app.")
        @click.option("--app", metavar="NAME", help="Instead of THREAD: this app.")
        @click.option("--global", "whole", is_flag=True, help="Instead of THREAD: the namespace.")
        @functools.wraps(function)
        def run(
            invocation: Invocation,
            arguments: tuple[str, ...],
            user: str | None,
            app: str | None,
            whole: bool,
            **options: Any,
        ) -> None:
            scope = _named_scope(user, app, whole)
            if scope is None and not arguments:
                raise click.UsageError("name a THREAD, or pass --user, --app or --global")
            if scope is None and optional and len(arguments) == least:
                scope = v1.Scope()
            own = arguments[1:] if scope is None else arguments
            if len(own) < least or (most is not None and len(own) > most):
                owner = "THREAD" if scope is None else "no THREAD with that option, but"
                raise click.UsageError(f"expected {owner} {usage or 'and nothing else'}")
            if scope is None:
                scope = v1.Scope(thread_id=invocation.thread(decoded(arguments[0], None)).id)
            function(invocation, scope, *(own if raw else decoded(own, None)), **options)

        return run

    return decorate


def _named_scope(user: str | None, app: str | None, whole: bool) -> v1.Scope | None:
    if whole and (user, app) != (None, None):
        raise click.UsageError("--global goes with neither --user nor --app")
    if user is not None:
        return v1.Scope(user=v1.AppUser(app=app, user=user))
    if app is not None:
        return v1.Scope(app=app)
    return v1.Scope(namespace=True) if whole else None


def _complete(ctx: click.Context, param: click.Parameter, prefix: str) -> list[CompletionItem]:
    if any(ctx.params.get(name) for name in ("arguments", "user", "app", "whole")):
        return [CompletionItem(prefix, type="file")]
    return complete_thread(ctx, param, prefix)
