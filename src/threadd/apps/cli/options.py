"""Options and arguments that several commands share."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from threadd import v1
from threadd.apps.cli import values
from threadd.apps.cli.completion import complete_thread

Function = Callable[..., None]
_VENDORS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
MESSAGE_FORMATS = click.Choice(_VENDORS, case_sensitive=False)
# The frameworks' messages are read, but no request is written in their formats.
READABLE_FORMATS = click.Choice([*_VENDORS, "ai-sdk", "pydantic-ai"], case_sensitive=False)


class FreeText(click.Command):
    """A command whose arguments may begin with a dash, like `-word` or `-1`.

    It has no short options. A mistyped long one is still refused, rather than taken for text.
    """

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.help_option_names = ["--help"]
        known = [name for p in self.get_params(ctx) for name in (*p.opts, *p.secondary_opts)]
        for arg in args[: args.index("--")] if "--" in args else args:
            found = re.fullmatch(r"(--\w[\w-]*)(=\S*)?", arg)
            if found and found[1] not in known and not ctx.resilient_parsing:
                raise click.NoSuchOption(found[1], possibilities=known, ctx=ctx)
        return super().parse_args(ctx, ["--help"] if args == ["-h"] else args)


def thread_argument(name: str = "thread", **settings: Any) -> Callable[[Function], Function]:
    return click.argument(name, shell_complete=complete_thread, **settings)


def limit_option(default: int) -> Callable[[Function], Function]:
    return click.option(
        "--limit",
        type=values.count,
        default=default,
        metavar="N",
        help=f"At most this many threads; 0 for all. Default: {default}.",
    )


def _message_options(
    argument: str, message: type, options: dict[str, tuple[str, dict[str, Any]]]
) -> Callable[[Function], Function]:
    """Add options for a protobuf message's fields, and pass the command the filled message."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> None:
            fields = {name: kwargs.pop(name) for name in options}
            for name in fields.keys() & {"metadata", "annotations"}:
                fields[name] = dict(fields[name])
            function(*args, **kwargs, **{argument: message(**fields)})

        for name, (flag, settings) in reversed(options.items()):
            click.option(flag, name, **settings)(run)
        return run

    return decorate


def _option(flag: str, metavar: str, text: str, **settings: Any) -> tuple[str, dict[str, Any]]:
    return flag, {"metavar": metavar, "help": text, "type": values.text, **settings}


def _switch(flags: str, text: str) -> tuple[str, dict[str, Any]]:
    return flags, {"help": text, "default": None}


def _time(flag: str, text: str) -> tuple[str, dict[str, Any]]:
    return _option(flag, "WHEN", text, type=values.moment)


def _metadata(text: str) -> tuple[str, dict[str, Any]]:
    return _option("--meta", "KEY=VALUE", f"{text} Repeatable.", type=values.pair, multiple=True)


_FILTERS = {
    "created_after": _time("--created-since", "Created since."),
    "created_before": _time("--created-before", "Created before."),
    "provider": _option("--provider", "NAME", "With this provider."),
    "cwd": _option("--cwd", "DIR", "In exactly this directory.", type=values.directory),
    "app": _option("--app", "NAME", "Of this app."),
    "user": _option("--user", "NAME", "Of this user."),
    "tags": _option("--tag", "TAG", "With this tag. Repeatable.", multiple=True),
    "metadata": _metadata("With this metadata."),
    "archived": _switch("--archived/--no-archived", "Only archived threads, or only the others."),
    "contains": _option(
        "--contains", "TEXT", "In the id, directory, title, first message or summary."
    ),
    "cwd_contains": _option(
        "--cwd-contains", "TEXT", "In the directory. With --contains, either match is enough."
    ),
    "waiting": _switch(
        "--waiting/--no-waiting", "Only threads that need a worker, or only the others."
    ),
    "annotations": _option(
        "--annotation",
        "NAME=VALUE",
        "With this annotation on a turn. Repeatable.",
        type=values.annotation,
        multiple=True,
    ),
    "annotated": _option(
        "--annotated",
        "NAME",
        "With this annotation, whatever its value. Repeatable.",
        multiple=True,
    ),
}
filter_options = _message_options(
    "chosen",
    v1.Filter,
    {
        "updated_after": _time("--since", "Changed since: 7d, yesterday, 2026-03-01."),
        "updated_before": _time("--before", "Last changed before."),
        **_FILTERS,
    },
)
# These omit --since and --before, for a command that gives those another meaning.
filter_options_without_times = _message_options("chosen", v1.Filter, _FILTERS)

field_options = _message_options(
    "fields",
    v1.ThreadFields,
    {
        "title": _option("--title", "TEXT", "An empty one follows the first message."),
        "summary": _option("--summary", "TEXT", "What it is about."),
        "cwd": _option("--cwd", "DIR", "Where it takes place.", type=values.directory),
        "provider": _option("--provider", "NAME", "The model's vendor."),
        "model": _option("--model", "NAME", "The model."),
        "app": _option("--app", "NAME", "The app it belongs to."),
        "user": _option("--user", "NAME", "The person it belongs to."),
        "tags": _option("--tag", "TAG", "Add a tag. Repeatable.", multiple=True),
        "metadata": _metadata("Set metadata."),
        "archived": _switch("--archived/--no-archived", "Mark it as archived, or not."),
        "ttl": _option(
            "--ttl",
            "DURATION",
            "Delete it this long after its last write: 12h, 30d; 0 never.",
            type=values.duration,
        ),
    },
)
