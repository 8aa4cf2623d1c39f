"""`sync`: has the daemon follow the folders in which tools keep their histories."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict

import click

import threadd
from threadd import v1
from threadd.apps.cli import following, jsonlines, layout, output, words
from threadd.apps.cli.invocation import Invocation, pass_invocation, shared_options
from threadd.apps.cli.layout import Column
from threadd.apps.sync import folders, status
from threadd.apps.sync.folders import Folder
from threadd.common.home import Home

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 30.0
_PATH = click.Path(readable=False)
_COLUMNS = [
    Column("PATH", share=1, keep_end=True),
    *map(Column, ("PROGRAM", "NAMESPACE", "STATE")),
    *(Column(heading, right=True) for heading in ("FILES", "FAILED")),
]


@click.group()
@shared_options
def sync() -> None:
    """Have the daemon import your tools' histories as they grow."""


@sync.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=_PATH)
@pass_invocation
def add(invocation: Invocation, paths: tuple[str, ...]) -> None:
    """Follow folders or files, from now on and after restarts.

    With no PATH, it follows the histories that `threadd import` finds.
    """
    from threadd.apps.importer import usual_places

    home, namespace = _home(invocation), invocation.db.namespace
    usual = {
        path: Folder(path, namespace, program, place.within)
        for place, program in usual_places().items()
        if (path := os.path.abspath(place.path))
    }
    for path in paths:
        if not (os.path.isdir(path) or os.path.isfile(path)):
            raise click.BadParameter(f"{path} is neither a folder nor a file", param_hint="PATH")
    named = map(os.path.abspath, paths)
    wanted = [usual.get(path) or Folder(path, namespace) for path in named] or [*usual.values()]
    if not wanted:
        raise click.ClickException(
            "found no history of Claude Code, Codex or another coding tool; name a folder"
        )
    invocation.db.call(v1.PingRequest())  # This starts the daemon if need be.
    with folders.editing(home) as followed:
        followed[:] = {(each.path, each.namespace): each for each in followed + wanted}.values()
    if not _wait(lambda: _are_followed(home, wanted)):
        raise click.ClickException(
            f"the folders are on the list, but the daemon does not follow them; see {home.log}."
            " If it was started before an upgrade, `threadd stop` it"
        )
    for each in status.of(home, wanted):
        program = f" ({each.program})" if each.program else ""
        invocation.answer(asdict(each), say=f"Following {each.path}{program}")
    if not invocation.json:
        output.note("The daemon imports in the background; `threadd sync ls` shows how far it is.")


@sync.command()
@pass_invocation
def ls(invocation: Invocation) -> None:
    """List what is followed, in every namespace, and what failed."""
    home = _home(invocation)
    listed = status.of(home, folders.load(home))
    if invocation.json:
        for each in listed:
            jsonlines.emit(asdict(each))
        return
    if not listed:
        output.note("Nothing is followed. `threadd sync add` follows your tools' histories.")
        return
    rows = (
        (each.path, each.program, each.namespace, each.state, *map(str, (each.files, each.failed)))
        for each in listed
    )
    layout.table(_COLUMNS, rows)
    for each in listed:
        for failure in following.failures(each):
            output.error(failure)
        for note in each.notes:
            output.warn(f"{each.path}: {note}")
    if not home.running_pid():
        output.note("The daemon is not running. Any command that needs it starts it.")


@sync.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@pass_invocation
def rm(invocation: Invocation, paths: tuple[str, ...]) -> None:
    """Stop following. The threads that were imported stay."""
    from threadd.apps.sync import progress

    home, removed = _home(invocation), []
    with folders.editing(home) as followed:
        for path in paths:
            found = [
                each for each in followed if os.path.realpath(each.path) == os.path.realpath(path)
            ]
            removed += _in_namespace(found, path, invocation)
        followed[:] = [each for each in followed if each not in removed]
    keys = {(each.path, each.namespace) for each in removed}
    if not _wait(lambda: keys.isdisjoint((s.path, s.namespace) for s in status.running(home))):
        raise click.ClickException(f"the daemon still follows it; see {home.log}")
    if home.running_pid():  # The daemon follows the others in a new process.
        _wait(lambda: _are_followed(home, followed))
    for each in removed:
        with threadd.connect(namespace=each.namespace) as db:
            db.records.delete_range(progress.prefix(each.path))
    paths_removed = [each.path for each in removed]
    done = f"No longer following {words.count(len(removed), 'path')}."
    invocation.answer({"removed": paths_removed}, note=done)


def _in_namespace(found: list[Folder], path: str, invocation: Invocation) -> list[Folder]:
    """Without --namespace, a path is removed from all namespaces."""
    if chosen := [each for each in found if invocation.namespace in (None, each.namespace)]:
        return chosen
    raise click.ClickException(f"{path} is not followed; `threadd sync ls` lists what is")


def _are_followed(home: Home, wanted: list[Folder]) -> bool:
    return all(each.state != "stopped" for each in status.of(home, wanted))


def _home(invocation: Invocation) -> Home:
    invocation.refuse_another_daemon("sync")
    return Home.find()


def _wait(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return holds
