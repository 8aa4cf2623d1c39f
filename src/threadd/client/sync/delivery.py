# Generated from ../aio/delivery.py by `make generate`.
"""Sends a spool's writes to the daemon, in order and exactly once."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from threadd.client.spool import Spool, load_write
from threadd.common.errors import Conflict, Error, InvalidInput, Locked, NotFound, Reason


def deliver(
    spool: Spool,
    paths: Iterable[Path],
    send: Callable[[Any], Any],
    locked: dict[str, Locked],
    on_rejected: Callable[[Error], None],
) -> None:
    """Send each write, then remove its file.

    A crash between the two steps is harmless, because every thread and turn has an id. A write to a
    locked thread stays in the spool, and the thread is added to `locked` so that its later writes
    wait too.
    """
    for path in paths:
        write = load_write(path)
        try:
            if not (kind := write.WhichOneof("request")):
                raise InvalidInput("a waiting message was damaged on disk")
            if write.append.thread_id in locked:
                continue
            send(getattr(write, kind))
        except Locked as error:
            locked[write.append.thread_id] = error
            continue
        except (InvalidInput, NotFound, Conflict) as error:
            # A reused id means that the write already arrived, under a lease that has since ended.
            if error.reason != Reason.REQUEST_ID_REUSED:
                message = f"{error} (the write is kept in {spool.reject(path)})"
                on_rejected(type(error)(message, error.reason, error.metadata))
                continue
        path.unlink()
