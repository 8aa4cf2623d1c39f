"""Sends concurrent writes as one Batch, since the daemon's cost is mostly per call."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.client.methods import WRITE_NAMES, batch_of, outcome
from threadd.errors import Error, Reason, Unavailable
from threadd.limits import KIB, MIB

_LARGEST_WRITE = 256 * KIB
_BATCH_BYTES = 2 * MIB
_BATCH_WRITES = 256
# An Erase may take long, and a Renew must not wait.
_MERGED = WRITE_NAMES.keys() - {v1.EraseRequest, v1.RenewRequest}


@dataclass
class _Waiting:
    request: Message
    size: int
    timeout: float | None
    # The reply or an Error; None tells the writer to send it alone.
    outcome: asyncio.Future[Any]


class Merger:
    """A write goes at once unless another is on its way. Those that wait for it go together."""

    def __init__(self, send: Callable[[Message, float | None], Awaitable[Any]]) -> None:
        self._send = send
        self._waiting: deque[_Waiting] = deque()
        self._busy = False
        self._draining: asyncio.Task[None] | None = None

    async def call(self, request: Message, timeout: float | None) -> Any:
        if type(request) not in _MERGED or getattr(request, "return_removed", False):
            return await self._send(request, timeout)
        if (size := request.ByteSize()) > _LARGEST_WRITE:
            return await self._send(request, timeout)
        if self._busy:
            return await self._join(request, size, timeout)
        self._busy = True
        try:
            return await self._send(request, timeout)
        finally:
            self._busy = bool(self._waiting)
            if self._busy:
                self._draining = asyncio.create_task(self._drain())

    async def _join(self, request: Message, size: int, timeout: float | None) -> Any:
        write = _Waiting(request, size, timeout, asyncio.get_running_loop().create_future())
        self._waiting.append(write)
        async with asyncio.timeout(timeout):
            result = await write.outcome
            if isinstance(result, Error):
                raise result
            return await self._send(request, timeout) if result is None else result

    async def _drain(self) -> None:
        try:
            while writes := self._take():
                for write, result in zip(writes, await self._outcomes(writes), strict=True):
                    if not write.outcome.done():
                        write.outcome.set_result(result)
                await asyncio.sleep(0)  # those just answered may have more to write
        finally:
            self._busy = False

    def _take(self) -> list[_Waiting]:
        writes: list[_Waiting] = []
        size = 0
        while self._waiting and size < _BATCH_BYTES and len(writes) < _BATCH_WRITES:
            write = self._waiting.popleft()
            if not write.outcome.cancelled():
                writes.append(write)
                size += write.size
        return writes

    async def _outcomes(self, writes: list[_Waiting]) -> list[Any]:
        timeouts = [write.timeout for write in writes if write.timeout is not None]
        try:
            batch = batch_of(write.request for write in writes)
            reply = await self._send(batch, max(timeouts, default=None))
        except Unavailable as error:
            return [Unavailable(str(error), error.reason, dict(error.metadata)) for _ in writes]
        except Error:
            return [None] * len(writes)
        # What passed a limit in company may be within it alone.
        return [
            None if result.error.reason == Reason.LIMIT_EXCEEDED else outcome(result)
            for result in reply.results
        ]
