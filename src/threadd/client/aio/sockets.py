"""Waits for a socket under asyncio. `client.sync.sockets` is the blocking twin."""

import asyncio
import socket


async def wait(connection: socket.socket, timeout: float | None, *, to_write: bool = False) -> bool:
    """Return True once it can be read, or written, and False if the timeout comes first."""
    loop, descriptor = asyncio.get_running_loop(), connection.fileno()
    ready: asyncio.Future[bool] = loop.create_future()

    def finish(is_ready: bool) -> None:
        if not ready.done():
            ready.set_result(is_ready)

    (loop.add_writer if to_write else loop.add_reader)(descriptor, finish, True)
    timer = None if timeout is None else loop.call_later(timeout, finish, False)
    try:
        return await ready
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)
        if timer:
            timer.cancel()
