"""Calls over a connection to the daemon's pipe."""

import time
from typing import Any

from google.protobuf.message import Message

from threadd.client.aio import sockets
from threadd.client.pipes import INCOMPLETE, Pipe, Pipes


async def call(pipes: Pipes, pipe: Pipe, request: Message, timeout: float | None) -> Any:
    """Make a call with one reply, and release the connection. A timeout raises TimeoutError."""
    try:
        pipe.begin(request)
        return await next_reply(pipe, request, timeout)
    finally:
        pipes.release(pipe)


async def next_reply(pipe: Pipe, request: Message, timeout: float | None) -> Any:
    """The next reply to the oldest open call, which is `request`, or None after its last."""
    due = None if timeout is None else time.monotonic() + timeout
    while (reply := pipe.take(request)) is INCOMPLETE:
        left = None if due is None else max(due - time.monotonic(), 0)
        if not await sockets.wait(pipe.socket, left, to_write=bool(pipe.unsent)):
            raise TimeoutError
        pipe.transfer()
    return reply


class Replies:
    """One attempt at a streaming call. It releases the connection when the stream ends."""

    def __init__(self, pipes: Pipes, pipe: Pipe, request: Message) -> None:
        self._pipes, self._request = pipes, request
        self._pipe: Pipe | None = pipe
        pipe.begin(request)

    async def read(self, timeout: float | None) -> Any:
        """The next reply, or None after the last. A timeout raises TimeoutError."""
        if (pipe := self._pipe) is None:
            return None
        try:
            reply = await next_reply(pipe, self._request, timeout)
            if not getattr(reply, "resume_token", False) and pipe.open_calls:
                # Callers stop at the last page, so its end mark is taken here to free the pipe.
                await next_reply(pipe, self._request, timeout)
        except BaseException:
            self._release(pipe)
            raise
        if not pipe.open_calls:
            self._release(pipe)
        return reply

    def cancel(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            self._pipes.discard(pipe)

    def _release(self, pipe: Pipe) -> None:
        self._pipe = None
        self._pipes.release(pipe)
