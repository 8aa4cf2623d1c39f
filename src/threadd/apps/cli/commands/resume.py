"""`resume`: continues a thread in a coding tool."""

import os
import shlex
import shutil
import signal
import sys
from typing import NoReturn

import click

from threadd import v1
from threadd.apps.cli import output, safetext, values
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import thread_argument
from threadd.apps.resumer import TARGETS, Resumer
from threadd.common.errors import InvalidInput, quoted


@click.command()
@thread_argument()
@click.argument("extra", metavar="[-- TOOL_ARGUMENT...]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--at", type=values.turn, metavar="SEQ", help="Go on from this turn, in a new session."
)
@click.option(
    "--in",
    "target",
    type=click.Choice(TARGETS, case_sensitive=False),
    help="Continue in this tool, whichever the thread came from.",
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Work here instead of in the thread's directory.",
)
@click.option("--print", "only_print", is_flag=True, help="Print the command, and do not run it.")
@pass_invocation
def resume(
    invocation: Invocation,
    thread: str,
    extra: tuple[str, ...],
    at: int | str | None,
    target: str | None,
    cwd: str | None,
    only_print: bool,
) -> None:
    """Continue a thread in its coding tool and directory.

    If the tool has no such session, one is written for it first, even with --print. No file of
    the tool is ever replaced.
    """
    found = invocation.thread(thread)
    resumer = Resumer(invocation.db, found, target, output.warn)
    directory = os.path.realpath(cwd or _directory(found))
    # What can fail is checked before a session is written.
    program = None if only_print or invocation.json else _program(resumer)
    change_directory = _cd(directory) if only_print and not invocation.json else ""

    ready = resumer.prepare(directory, at)
    command = [*ready.command, *extra]
    if ready.written:
        output.note(f"Wrote {ready.written}")
    if program:
        _run(program, command, directory)
    facts = {"tool": resumer.tool.name, "session_id": ready.session_id, "cwd": directory}
    written = {"written": str(ready.written)} if ready.written else {}
    invocation.answer(
        facts | {"command": command} | written, say=f"{change_directory} && {shlex.join(command)}"
    )


def _directory(thread: v1.Thread) -> str:
    if os.path.isabs(thread.cwd) and os.path.isdir(thread.cwd):
        return thread.cwd
    if thread.cwd:
        output.warn(
            f"the thread's directory {quoted(thread.cwd)} is not there, so the current one is"
            " used; --cwd names another"
        )
    return os.getcwd()


def _program(resumer: Resumer) -> str:
    """The tool's path, found before the directory changes so that no project can supply it."""
    name = resumer.tool.command[0]
    if (path := shutil.which(name)) is None:
        raise InvalidInput(
            f"`{name}` is not on PATH; install {resumer.tool.label}, or give --print"
        )
    return os.path.abspath(path)


def _cd(directory: str) -> str:
    # A control code would be printed as an escape, and fish reads a backslash even within quotes.
    if "\\" in safetext.inline(directory):
        raise InvalidInput(
            f"the directory {quoted(directory)} cannot be quoted for every shell;"
            " give --json, or leave out --print"
        )
    return shlex.join(["cd", directory])


def _run(program: str, command: list[str], directory: str) -> NoReturn:
    """Become the tool, so that it gets the terminal and its signals, and gives the exit status."""
    # The client stays open: gRPC starts a thread to shut down, and complains if exec prevents it.
    sys.stderr.flush()
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(directory)
    os.execve(program, command, os.environ | {"PWD": directory})
