"""Sends concurrent writes as Batches, so that they share a call and a sync of the disk.

On the pipe, which keeps their order, two batches are in flight: the daemon works on one while this
process works on the other.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from google.protobuf.message import Message

from threadd import v1
from threadd.client.aio import piped
from threadd.client.methods import WRITE_NAMES, batch_of, outcome
from threadd.client.pipes import Pipe, Pipes
from threadd.common import tracing
from threadd.common.errors import Error, Reason, Unavailable
from threadd.common.limits import KIB, MIB

_LARGEST_WRITE = 256 * KIB
_BATCH_BYTES = 2 * MIB
_BATCH_WRITES = 256
# Fewer writes than this are not split in two batches, since each batch costs a sync of the disk.
_SMALLEST_HALF = 8
# A writer that was just answered needs a few iterations of the event loop to send its next write.
# Yield that often between batches, or the first one back would get a commit to itself.
_YIELDS_BETWEEN_BATCHES = 2
# An Erase may be slow and a Renew must not wait, so neither shares a batch.
_BATCHABLE = WRITE_NAMES.keys() - {v1.EraseRequest, v1.RenewRequest}


@dataclass(slots=True)
class _Write:
    request: Message
    size: int
    # By the event loop's clock.
    deadline: float
    # Resolves to the reply, to an exception, or to None if the write must be resent alone.
    outcome: asyncio.Future[Any]
    # The headers of its caller's trace, if that has one.
    trace: dict[str, str]

    def answer(self, result: Any) -> None:
        if not self.outcome.done():
            self.outcome.set_result(result)


class _Batch(NamedTuple):
    writes: list[_Write]
    request: v1.BatchRequest


class Batcher:
    """Sends a write at once if none is in flight, and otherwise queues it for the next batch."""

    def __init__(
        self, pipes: Pipes, call_alone: Callable[[Message, float | None], Awaitable[Any]]
    ) -> None:
        self._pipes, self._call_alone = pipes, call_alone
        self._pipe: Pipe | None = None
        self._is_busy = False
        self._queue: deque[_Write] = deque()
        self._in_flight: deque[_Batch] = deque()
        self._sender: asyncio.Task[None] | None = None
        # One timer serves all the writes, as one for each would add a tenth to their cost.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    async def call(self, request: Message, timeout: float | None) -> Any:
        if (
            type(request) not in _BATCHABLE
            or getattr(request, "return_removed", False)
            or (size := request.ByteSize()) > _LARGEST_WRITE
        ):
            return await self._call_alone(request, timeout)
        if not self._is_busy:
            self._is_busy = True
            try:
                return await self._call_alone(request, timeout)
            finally:
                self._is_busy = bool(self._queue)
                if self._queue:
                    # The batches belong to no one caller's trace.
                    self._sender = asyncio.create_task(self._send_queued(), context=Context())
        loop = asyncio.get_running_loop()
        deadline = math.inf if timeout is None else loop.time() + timeout
        write = _Write(request, size, deadline, loop.create_future(), tracing.headers())
        self._queue.append(write)
        if deadline < self._timer_due:
            self._set_timer(deadline)
        result = await write.outcome
        if isinstance(result, Exception):
            raise result
        return await self._call_alone(request, _seconds_to(deadline)) if result is None else result

    async def _send_queued(self) -> None:
        in_flight = self._in_flight
        try:
            while True:
                # The writers that were just answered may have their next writes ready.
                for _ in range(_YIELDS_BETWEEN_BATCHES):
                    await asyncio.sleep(0)
                self._fill()
                if not in_flight:
                    return
                results = await self._results(in_flight[0])
                for write, result in zip(in_flight.popleft().writes, results, strict=True):
                    write.answer(result)
                if self._pipe and not in_flight:
                    self._pipes.release(self._pipe)
                    self._pipe = None
        finally:
            for write in self._outstanding():
                write.answer(Unavailable("the event loop is stopping"))
            if self._pipe:
                self._pipes.release(self._pipe)
            self._queue.clear()
            in_flight.clear()
            self._pipe, self._is_busy = None, False
            self._set_timer(math.inf)

    def _fill(self) -> None:
        """Put queued writes in flight."""
        if self._queue and not self._in_flight:
            self._pipe = self._pipes.acquire()
        # Behind a batch on a broken pipe, writes wait for the next connection.
        lanes = 2 if self._pipe and not self._pipe.is_broken else 1
        while len(self._in_flight) < lanes and (writes := self._take(lanes)):
            batch = _Batch(writes, batch_of([write.request for write in writes]))
            if any(write.trace for write in writes):
                batch.request.traces.extend(v1.TraceContext(**write.trace) for write in writes)
            self._in_flight.append(batch)
            if self._pipe:
                self._pipe.begin(batch.request)

    def _take(self, lanes: int) -> list[_Write]:
        """The next batch. It takes only its share of the writes, to leave work for the other."""
        total = len(self._queue) + sum(len(batch.writes) for batch in self._in_flight)
        most = min(max(math.ceil(total / lanes), _SMALLEST_HALF), _BATCH_WRITES)
        writes: list[_Write] = []
        size = 0
        while self._queue and size < _BATCH_BYTES and len(writes) < most:
            write = self._queue.popleft()
            if not write.outcome.done():
                writes.append(write)
                size += write.size
        return writes

    async def _results(self, batch: _Batch) -> list[Any]:
        writes, request = batch
        timeout = _seconds_to(max(write.deadline for write in writes))
        try:
            if self._pipe:
                reply = await piped.next_reply(self._pipe, request, timeout)
            else:
                reply = await self._call_alone(request, timeout)
        except TimeoutError:
            if self._pipe:
                self._pipe.interrupt()  # Or the late reply would be taken for the next batch's.
            return [TimeoutError() for _ in writes]
        except Unavailable as error:
            return [type(error)(str(error), error.reason, dict(error.metadata)) for _ in writes]
        except Error:
            return [None] * len(writes)
        # A write that exceeded a limit as part of the batch may be within it when sent alone.
        return [
            None if isinstance(each, Error) and each.reason == Reason.LIMIT_EXCEEDED else each
            for each in map(outcome, reply.results)
        ]

    def _outstanding(self) -> list[_Write]:
        return [*chain.from_iterable(batch.writes for batch in self._in_flight), *self._queue]

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due, self._timer = due, None
        if due < math.inf:
            self._timer = asyncio.get_running_loop().call_at(due, self._expire)

    def _expire(self) -> None:
        """Fail the writes whose time is up."""
        # A timer may fire a little early. If it is late, one pass takes all that are overdue.
        now = max(self._timer_due, asyncio.get_running_loop().time())
        outstanding = self._outstanding()
        for write in outstanding:
            if write.deadline <= now:
                write.answer(TimeoutError())
        later = (write.deadline for write in outstanding if write.deadline > now)
        self._set_timer(min(later, default=math.inf))


def _seconds_to(deadline: float) -> float | None:
    return None if deadline == math.inf else max(deadline - asyncio.get_running_loop().time(), 0)
