"""Holds a thread's lease."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.aio.connection import Closing, Connection
from threadd.client.transport import Deadline
from threadd.common.errors import Error, LeaseLost, Locked, NotFound, Unavailable, quoted

_RENEWALS_PER_TTL = 3
# An unreleased lease expires by itself, so Unlock is not worth a long wait.
_UNLOCK_RETRY_SECONDS = 2

log = logging.getLogger("threadd")


class Lease(Closing):
    """The right to change a thread's history. It is renewed until it is released or lost."""

    def __init__(
        self,
        connection: Connection,
        thread_id: str,
        proto: v1.Lease,
        on_lost: Callable[[], object] | None,
    ) -> None:
        self.proto = proto
        self.token = proto.token
        self.holder = proto.holder
        self.fence = proto.fence
        self.lost = False
        self.released = False
        self._connection = connection
        self._thread_id = thread_id
        self._on_lost = on_lost
        self._ttl = proto.ttl.ToTimedelta().total_seconds()
        self._confirmed = time.monotonic()
        self._ending = runtime.Mutex()
        self._renewal = runtime.Background(self._ttl / _RENEWALS_PER_TTL, self._renew)
        connection.dependents.add(self)

    @classmethod
    async def _acquire(
        cls,
        connection: Connection,
        request: v1.LockRequest,
        wait: float,
        on_lost: Callable[[], object] | None,
    ) -> Self:
        deadline = Deadline(wait, math.inf)
        while True:
            try:
                reply = await connection.call(request)
            except Locked:
                if (pause := deadline.pause()) is None:
                    raise
                await runtime.sleep(pause)
            else:
                return cls(connection, request.thread_id, reply.lease, on_lost)

    @property
    def expires_at(self) -> datetime:
        return self.proto.expires_at.ToDatetime(UTC)

    async def release(self) -> None:
        """Release the lease. If the daemon cannot be reached, the lease expires instead."""
        async with self._ending:
            if self.released:
                return
            self.released = True
        self._connection.dependents.discard(self)
        if not self.lost:
            self._renewal.stop()
        request = v1.UnlockRequest(thread_id=self._thread_id, lease_token=self.token)
        retry_for = min(self._connection.retry_for, _UNLOCK_RETRY_SECONDS)
        with suppress(Unavailable, NotFound):
            await self._connection.call(request, self._connection.deadline(retry_for=retry_for))

    async def close(self) -> None:
        await self.release()

    async def _send(self, request: Any, deadline: Deadline | None = None) -> Any:
        """Make a write under this lease."""
        if self.lost:
            raise LeaseLost(f"the lease on {quoted(self._thread_id)} was lost; lock it again")
        request.lease_token = self.token
        try:
            return await self._connection.call(request, deadline)
        except LeaseLost:
            await self._lose()
            raise

    async def _renew(self) -> float | None:
        interval = self._ttl / _RENEWALS_PER_TTL
        asked = time.monotonic()
        # Allow at least one interval for the reply, even if this process was paused past the ttl.
        timeout = max(self._confirmed + self._ttl - asked, interval)
        request = v1.RenewRequest(thread_id=self._thread_id)
        try:
            self.proto = (await self._send(request, Deadline(timeout, timeout))).lease
        except Error as error:
            if isinstance(error, Unavailable) and time.monotonic() < self._confirmed + self._ttl:
                return interval / _RENEWALS_PER_TTL
            await self._lose()
            return None
        self._confirmed = asked
        return interval

    async def _lose(self) -> None:
        async with self._ending:
            if self.lost or self.released:
                return
            self.lost = True
        self._renewal.stop()
        if self._on_lost:
            try:
                await runtime.invoke(self._on_lost)
            except Exception:
                log.exception("on_lost failed")
