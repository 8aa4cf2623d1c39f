"""`artifact`: files that belong to a thread, a user, an app or the namespace."""

import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

import threadd
from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, safetext, words
from threadd.apps.cli.invocation import Invocation, pass_invocation, shared_options
from threadd.apps.cli.layout import Column
from threadd.apps.cli.scopes import scoped
from threadd.common import text
from threadd.common.errors import InvalidInput, NotFound, Reason, quoted


@click.group()
@shared_options
def artifact() -> None:
    """Keep files with a thread, user, app or the namespace."""


@artifact.command()
@click.option("--name", metavar="NAME", help="By default the file's name.")
@click.option("--media-type", metavar="TYPE", help="By default guessed.")
@click.option("--tool-call-id", metavar="ID", help="The tool call that produced it.")
@click.option("--opaque", is_flag=True, help="Store the bytes unchecked, never as an image.")
@pass_invocation
@scoped("FILE", least=1, most=1, raw=True)
def put(
    invocation: Invocation,
    scope: v1.Scope,
    path: str,
    name: str | None,
    media_type: str | None,
    tool_call_id: str | None,
    opaque: bool,
) -> None:
    """Store a file, or with `-` standard input, and print its id."""
    if name is None and path != "-":
        name = click.format_filename(path, shorten=True)
    with click.open_file(path, "rb") as file:
        content = file.read() if path == "-" else _content(file)  # type: ignore[arg-type]
    stored = _owner(invocation.db, scope).put_artifact(
        content, name=name, media_type=media_type, tool_call_id=tool_call_id, opaque=opaque
    )
    invocation.answer(stored.proto, say=stored.id)


@artifact.command()
@click.option(
    "-o",
    "--output",
    "target",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Write to this file.",
)
@pass_invocation
@scoped("ARTIFACT", least=1, most=1, optional=True)
def get(invocation: Invocation, scope: v1.Scope, which: str, target: str) -> None:
    """Fetch a file by its name or id; or, with no owner, by its short code.

    With --json it describes the file, and writes the bytes only to --output.
    """
    owner = _owner(invocation.db, scope)
    if scope.WhichOneof("owner"):
        found, _ = _find(owner, which)
    else:
        found = owner.artifact_info(short_code=which).proto
    if target != "-":
        Path(target).write_bytes(owner.get_artifact(short_code=found.short_code))
    if invocation.json:
        jsonlines.emit(found)
    elif target == "-":
        _print(found, owner.get_artifact(short_code=found.short_code))


@artifact.command()
@pass_invocation
@scoped()
def ls(invocation: Invocation, scope: v1.Scope) -> None:
    """List an owner's files, oldest first."""
    found = (reference.proto for reference in _owner(invocation.db, scope).artifacts())
    if invocation.json:
        for reference in found:
            jsonlines.emit(reference)
        return
    columns = [
        Column("ID", "yellow"),
        Column("SIZE", right=True),
        Column("TYPE", "dim", share=1),
        Column("ADDED"),
        Column("NAME", share=3),
    ]
    size = words.size if output.on_terminal() else str
    layout.table(
        columns,
        ([a.id, size(a.size), a.media_type, words.when(a.created_at), a.name] for a in found),
    )


@artifact.command()
@pass_invocation
@scoped("ARTIFACT", least=1, most=1)
def release(invocation: Invocation, scope: v1.Scope, which: str) -> None:
    """Let go of a file, by its name or id. A turn that names it still keeps it."""
    found, by_name = _find(_owner(invocation.db, scope), which)
    request = v1.ReleaseArtifactRequest(scope=scope, id=found.id, name=which if by_name else None)
    reply = invocation.db.call(request)
    invocation.answer(reply)
    output.note(f"Released {words.count(reply.released, 'reference')}.")


def _owner(db: "threadd.Client", scope: v1.Scope) -> "threadd.Scope":
    match scope.WhichOneof("owner"):
        case "thread_id":
            return db.thread(scope.thread_id, check=False)
        case "user":
            return db.user(scope.user.user, app=scope.user.app)
        case "app":
            return db.app(scope.app)
        case _:
            return db


def _find(owner: "threadd.Scope", which: str) -> tuple[v1.Artifact, bool]:
    """The artifact, and whether `which` is its name rather than its id."""
    with suppress(NotFound):
        return owner.artifact_info(name=which).proto, True
    with suppress(NotFound, InvalidInput):
        return owner.artifact_info(which).proto, False
    raise NotFound(
        f"that owner has no artifact with the name or id {quoted(which)}", Reason.ARTIFACT_NOT_FOUND
    )


def _content(file: BinaryIO) -> bytes | memoryview:
    """Memory-map the file if possible, so that an oversized one is refused without reading it."""
    if os.fstat(file.fileno()).st_size:
        with suppress(OSError):
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return file.read()


def _print(found: v1.Artifact, data: bytes) -> None:
    if not output.on_terminal():
        sys.stdout.buffer.write(data)
    elif (content := text.unless_binary(data)) is not None:
        sys.stdout.write(safetext.block(content).removesuffix("\n") + "\n")
    else:
        raise click.ClickException(
            f"the artifact is binary ({found.media_type}, {words.size(found.size)}); "
            "pass --output FILE, or redirect it"
        )
