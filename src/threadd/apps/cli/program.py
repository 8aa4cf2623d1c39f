"""Loads the command to run, and turns any failure into one line and an exit status."""

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from threadd.apps.cli import output
from threadd.common.errors import Error

INTERRUPTED = 130
# Other tools' names for our commands, used to suggest the right one.
_SYNONYMS = {
    "add": "append",
    "ask": "recall",
    "cat": "show",
    "create": "new",
    "delete": "rm",
    "find": "search",
    "grep": "search",
    "list": "ls",
    "remove": "rm",
    "start": "serve",
    "help": "--help",
    "version": "--version",
}


class Program(click.Group):
    """A group whose commands are imported on demand, so that each starts quickly."""

    def __init__(self, *, sections: dict[str, dict[str, str]], **settings: Any) -> None:
        settings["context_settings"] = {"help_option_names": ["-h", "--help"]}
        super().__init__(**settings)
        self._sections = sections
        self._locations = {
            name: at for section in sections.values() for name, at in section.items()
        }

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._locations)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self._locations else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed = args[0]
        if typed not in self._locations and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for meant in get_close_matches(typed.lower(), [*self._locations, *_SYNONYMS], 1, 0.7):
                ctx.fail(
                    f"No such command {typed!r}. Did you mean {_SYNONYMS.get(meant, meant)!r}?"
                )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._locations))
        for heading, names in self._sections.items():
            rows = [(name.ljust(width), self._load(name).get_short_help_str(66)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)

    # Both `parse_args` and `invoke` catch errors themselves, because click's `main` would otherwise
    # handle a closed pipe or Ctrl-C first, with another exit status.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_on_error():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        with _exit_on_error():
            super().invoke(ctx)
            sys.stdout.flush()

    def main(self, *args: Any, **settings: Any) -> NoReturn:
        # Skip the garbage collection at exit, which takes an eighth of a quick command's time.
        atexit.register(gc.freeze)
        for name in ("stdin", "stdout", "stderr"):
            if getattr(sys, name) is None:  # the caller closed it
                setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors=output.UNENCODABLE)
        settings["standalone_mode"] = False
        with _exit_on_error():
            status: int | None = super().main(*args, **settings)
        sys.exit(status or 0)

    def _load(self, name: str) -> click.Command:
        module, attribute = self._locations[name].split(":")
        command: click.Command = getattr(
            importlib.import_module(f"{__package__}.commands.{module}"), attribute
        )
        return command


@contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:
        raise
    except BrokenPipeError:
        _drop_output()
        sys.exit(0)
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        hint = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        _fail(" ".join(error.format_message().split()) + hint, error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except Error as error:
        _fail(str(error))
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        _fail(subject + (error.strerror or str(error)))
    except Exception as error:
        if os.environ.get("THREADD_DEBUG"):
            raise
        _fail(f"unexpected {type(error).__name__}: {error} (THREADD_DEBUG=1 shows where)")


def _fail(message: str, status: int = 1) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    output.error(message)
    sys.exit(status)


def _drop_output() -> None:
    """Discard standard output, so that Python's flush at exit does not report a second error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
