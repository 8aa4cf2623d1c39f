"""Sends concurrent writes as one Batch, since the daemon's cost is mostly per call."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.client.methods import WRITE_NAMES, batch_of, outcome
from threadd.common.errors import Error, Reason, Unavailable
from threadd.common.limits import KIB, MIB

_LARGEST_WRITE = 256 * KIB
_BATCH_BYTES = 2 * MIB
_BATCH_WRITES = 256
# A writer that was just answered needs a few iterations of the event loop to send its next write.
# Yield that often between batches, or the first one back would get a commit to itself.
_YIELDS_BETWEEN_BATCHES = 5
# An Erase may be slow and a Renew must not wait, so neither shares a batch.
_BATCHABLE = WRITE_NAMES.keys() - {v1.EraseRequest, v1.RenewRequest}


@dataclass
class _QueuedWrite:
    request: Message
    size: int
    timeout: float | None
    # Resolves to the reply, to an exception, or to None if the write must be resent alone.
    outcome: asyncio.Future[Any]

    def answer(self, result: Any) -> None:
        if not self.outcome.done():
            self.outcome.set_result(result)


class Batcher:
    """Sends a write at once if none is in flight, and otherwise queues it for the next batch."""

    def __init__(self, send: Callable[[Message, float | None], Awaitable[Any]]) -> None:
        self._send = send
        self._queue: deque[_QueuedWrite] = deque()
        self._busy = False
        self._draining: asyncio.Task[None] | None = None

    async def call(self, request: Message, timeout: float | None) -> Any:
        if type(request) not in _BATCHABLE or getattr(request, "return_removed", False):
            return await self._send(request, timeout)
        if (size := request.ByteSize()) > _LARGEST_WRITE:
            return await self._send(request, timeout)
        if self._busy:
            return await self._enqueue(request, size, timeout)
        self._busy = True
        try:
            return await self._send(request, timeout)
        finally:
            self._busy = bool(self._queue)
            if self._busy:
                self._draining = asyncio.create_task(self._drain())

    async def _enqueue(self, request: Message, size: int, timeout: float | None) -> Any:
        loop = asyncio.get_running_loop()
        began = loop.time()
        write = _QueuedWrite(request, size, timeout, loop.create_future())
        self._queue.append(write)
        # `asyncio.timeout` would add a tenth to the cost of a write, so this uses a plain timer.
        timer = None if timeout is None else loop.call_later(timeout, write.answer, TimeoutError())
        try:
            result = await write.outcome
        finally:
            if timer:
                timer.cancel()
        if isinstance(result, Exception):
            raise result
        if result is None:
            left = None if timeout is None else max(began + timeout - loop.time(), 0)
            return await self._send(request, left)
        return result

    async def _drain(self) -> None:
        try:
            while writes := self._take():
                for write, result in zip(writes, await self._outcomes(writes), strict=True):
                    write.answer(result)
                for _ in range(_YIELDS_BETWEEN_BATCHES):
                    await asyncio.sleep(0)
        finally:
            self._busy = False

    def _take(self) -> list[_QueuedWrite]:
        writes: list[_QueuedWrite] = []
        size = 0
        while self._queue and size < _BATCH_BYTES and len(writes) < _BATCH_WRITES:
            write = self._queue.popleft()
            if not write.outcome.done():
                writes.append(write)
                size += write.size
        return writes

    async def _outcomes(self, writes: list[_QueuedWrite]) -> list[Any]:
        timeouts = [write.timeout for write in writes if write.timeout is not None]
        try:
            batch = batch_of(write.request for write in writes)
            reply = await self._send(batch, max(timeouts, default=None))
        except Unavailable as error:
            return [Unavailable(str(error), error.reason, dict(error.metadata)) for _ in writes]
        except Error:
            return [None] * len(writes)
        # A write that exceeded a limit as part of the batch may be within it when sent alone.
        return [
            None if result.error.reason == Reason.LIMIT_EXCEEDED else outcome(result)
            for result in reply.results
        ]
