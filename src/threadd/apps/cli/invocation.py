"""What all commands share: `--json`, where the daemon is, and the connection to it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import click

import threadd
from threadd.apps.cli import output
from threadd.common.errors import NotFound, quoted
from threadd.common.home import Home

if TYPE_CHECKING:
    from threadd import v1

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Invocation:
    """The shared options, wherever on the command line they stood."""

    json: bool = False
    namespace: str | None = None
    address: str | None = None

    @functools.cached_property
    def db(self) -> threadd.Client:
        """The connection, made on first use. It starts the local daemon if need be."""
        client = threadd.connect(self.address, namespace=self.namespace)
        return click.get_current_context().find_root().with_resource(client)

    @property
    def named_address(self) -> str | None:
        return self.address or os.environ.get("THREADD_ADDR") or None

    def running_address(self) -> str | None:
        """An address that will not auto-start a daemon, or None if the local one is not running."""
        home = Home.find()
        return self.named_address or (home.address() if home.running_pid() else None)

    def refuse_another_daemon(self, command: str) -> None:
        """Refuse the address of another daemon, for a command that works on THREADD_HOME."""
        home = Home.find()
        if self.named_address not in (None, home.address(), f"unix:{home.socket}"):
            raise click.UsageError(
                f"{command} reaches only the daemon of THREADD_HOME, not {self.named_address}; "
                "drop --address and THREADD_ADDR"
            )

    def answer(self, value: Any, *, say: str = "", note: str = "") -> None:
        """Print `value` under --json. Otherwise print the result `say`, or the message `note`."""
        from threadd.apps.cli import jsonlines

        if self.json:
            jsonlines.emit(value)
        elif say:
            output.say(say)
        elif note:
            output.note(note)

    def thread(self, name: str) -> v1.Thread:
        """The thread with this id or fingerprint or, where that is safe, whose id starts so."""
        from threadd import v1
        from threadd.apps.cli import prefixes

        try:
            found: v1.Thread = self.db.call(v1.GetRequest(thread_id=name)).thread
        except NotFound:
            if (meant := prefixes.find(click.get_current_context(), self.db, name)) is None:
                raise
            output.note(output.Span(f"{quoted(name)} stands for {quoted(meant.id)}.", "dim"))
            return meant
        return found

    def threads(self, names: tuple[str, ...]) -> list[v1.Thread]:
        """The threads with these names, each once."""
        return list({thread.id: thread for thread in map(self.thread, names)}.values())


def current(ctx: click.Context) -> Invocation:
    invocation: Invocation = ctx.meta.setdefault(__name__, Invocation())
    return invocation


def shared_options(function: F) -> F:
    """Add `--json`, `--namespace` and `--address` to a command or group."""
    option = functools.partial(click.option, expose_value=False, callback=_remember)
    for decorate in (
        option("--address", metavar="ADDR", help="A daemon at unix:PATH or HOST:PORT."),
        option("--namespace", metavar="NAME", help="Work in this namespace."),
        option("--json", is_flag=True, help="Print one JSON object a line."),
    ):
        function = decorate(function)
    return function


def pass_invocation(function: Callable[Concatenate[Invocation, P], None]) -> Callable[P, None]:
    """Give a command the shared options, and the Invocation as its first argument.

    Put it directly above the function. Text arguments are decoded so that protobuf accepts them.
    """

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        ctx = click.get_current_context()
        for param in ctx.command.params:
            if param.type is click.STRING and param.name in kwargs:
                kwargs[param.name] = decoded(kwargs[param.name], param)
        function(current(ctx), *args, **kwargs)

    return shared_options(run)


def decoded(value: Any, param: click.Parameter | None) -> Any:
    """An argument as text. What the locale could not decode is taken as UTF-8, or refused."""
    if isinstance(value, tuple):
        return tuple(decoded(item, param) for item in value)
    if not isinstance(value, str) or not any("\ud800" <= char <= "\udfff" for char in value):
        return value
    try:
        return os.fsencode(value).decode()
    except UnicodeError:
        raise click.BadParameter(
            "it is text neither in the locale's encoding nor in UTF-8", param=param
        ) from None


def _remember(ctx: click.Context, param: click.Parameter, value: str | bool | None) -> None:
    if value == "":
        raise click.BadParameter("it is empty")
    if value and param.name:
        setattr(current(ctx), param.name, decoded(value, param))
