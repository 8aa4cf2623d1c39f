"""Waits for a socket by blocking. `client.aio.sockets` is the asyncio twin."""

import select
import socket

# This is as long as `poll` can wait, about 24 days.
_MOST_MILLISECONDS = 2**31 - 1


def wait(connection: socket.socket, timeout: float | None, *, to_write: bool = False) -> bool:
    """Return True once it can be read, or written, and False if the timeout comes first."""
    poll = select.poll()
    poll.register(connection, select.POLLOUT if to_write else select.POLLIN)
    return bool(poll.poll(None if timeout is None else min(timeout * 1000, _MOST_MILLISECONDS)))
