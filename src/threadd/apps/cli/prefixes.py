"""Lets the start of an id name a thread, in the commands in which a wrong guess does no harm.

A script that writes to `user:4` must fail if there is no such thread, and never reach `user:42`.
"""

import re
from collections.abc import Iterator

import click

import threadd
from threadd import v1
from threadd.common.errors import InvalidInput, quoted

# These leave the thread as it is, so they take any prefix.
_READERS = {
    "artifact get",
    "artifact ls",
    "context",
    "diff",
    "export",
    "fork",
    "recall",
    "resume",
    "search",
    "show",
    "state get",
    "state render",
    "tree",
    "watch",
}
# These add to a thread or change its fields. They take a long prefix of a UUID, which cannot be
# meant for another thread. Every other command, such as `rm`, needs the whole id.
_WRITERS = {"annotate", "append", "artifact put", "edit", "enqueue", "state set"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UUID_START = re.compile(r"[0-9a-f]{8}(-[0-9a-f-]*)?")
# The importer names a thread's subagents and forks by adding one of these to its id.
_DEPENDANT = re.compile(r"/subagents/|~")
_NAMED_IN_ERROR = 3


def find(ctx: click.Context, db: threadd.Client, prefix: str) -> v1.Thread | None:
    """The one thread whose id starts with `prefix`, if the running command takes such a name."""
    command = " ".join(_command_names(ctx))
    may_write = command in _WRITERS and not ctx.params.get("create")
    if command not in _READERS and not (may_write and _UUID_START.fullmatch(prefix)):
        return None
    # Ids are stored by their digest, so this reads every thread's row.
    pages = db.stream(v1.ListRequest(filter=v1.Filter(contains=prefix), sort=v1.Sort.SORT_CREATED))
    found = {t.id: t for page in pages for t in page.threads if t.id.startswith(prefix)}
    ids = sorted(
        id for id in found if not any(id[: at.start()] in found for at in _DEPENDANT.finditer(id))
    )
    if len(ids) > 1:
        named = ", ".join(map(quoted, ids[:_NAMED_IN_ERROR])) + ", …" * (len(ids) > _NAMED_IN_ERROR)
        raise InvalidInput(
            f"there is no thread {quoted(prefix)}, and {len(ids):,} ids start with it: {named}"
        )
    return found[ids[0]] if ids and (command in _READERS or _UUID.fullmatch(ids[0])) else None


def _command_names(ctx: click.Context) -> Iterator[str]:
    if ctx.parent is not None:
        yield from _command_names(ctx.parent)
        yield ctx.info_name or ""
