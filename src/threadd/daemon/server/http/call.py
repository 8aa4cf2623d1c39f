"""Adapts the dispatch chain to HTTP's libraries.

The chain pulls requests and pushes replies, while they push a request and pull replies. So the
chain runs in a task of its own.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from threadd.common.errors import Unavailable
from threadd.daemon.server.dispatch import Dispatcher, Exchange


class Call(AsyncIterator[Message]):
    """`start` it, `give` it requests, iterate over its replies, and always `close` it."""

    def __init__(self, dispatcher: Dispatcher, address: str) -> None:
        """`address` is the caller's HOST:PORT. The audit log expects a scheme before it."""
        self._dispatcher, self._peer = dispatcher, f"http:{address}"
        self._requests = _Requests()
        # None stands for the end of the task.
        self._replies: asyncio.Queue[Message | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    async def start(self, method: MethodDescriptor, headers: Mapping[str, str]) -> None:
        """Return when the chain asks for a request, which it does once it has checked the token."""
        exchange = Exchange(method, headers, self._requests, self._send, False, self._peer)
        self._task = asyncio.create_task(self._serve(exchange))
        self._task.add_done_callback(self._on_end)
        await self._requests.wanted.wait()
        if self._task.done():
            self._raise_failure()

    def give(self, requests: AsyncIterator[bytes]) -> None:
        self._requests.source.set_result(requests)

    async def __anext__(self) -> Message:
        reply = await self._replies.get()
        self._replies.task_done()
        if reply is None:
            self._raise_failure()
            raise StopAsyncIteration
        return reply

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _serve(self, exchange: Exchange) -> None:
        if (reply := await self._dispatcher.serve(exchange)) is not None:
            self._replies.put_nowait(reply)

    async def _send(self, page: Message) -> None:
        """Waits until the page is taken, so that a slow caller holds up its own stream."""
        self._replies.put_nowait(page)
        await self._replies.join()

    def _on_end(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            task.exception()  # Otherwise asyncio logs a failure whose caller has gone.
        self._requests.wanted.set()
        self._replies.put_nowait(None)

    def _raise_failure(self) -> None:
        if self._task is None or self._task.cancelled():
            raise Unavailable("the call was cancelled")
        self._task.result()


class _Requests(AsyncIterator[bytes]):
    def __init__(self) -> None:
        self.wanted = asyncio.Event()
        self.source: asyncio.Future[AsyncIterator[bytes]] = asyncio.Future()

    async def __anext__(self) -> bytes:
        self.wanted.set()
        # The shield keeps the future usable if the token is revoked during the wait.
        source = self.source.result() if self.source.done() else await asyncio.shield(self.source)
        return await anext(source)
