"""Holds a thread's lease."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.aio.connection import Closing, Connection
from threadd.client.aio.streams import Pages
from threadd.client.transport import Deadline
from threadd.common import held_leases
from threadd.common.errors import Error, LeaseLost, Locked, NotFound, Unavailable, quoted

_RENEWALS_PER_TTL = 3
# An unreleased lease expires by itself, so Unlock is not worth a long wait.
_UNLOCK_RETRY_SECONDS = 2
# The daemon ends a wait, so that the place is gone when `lock` raises. It has this long to do so.
_GRACE_SECONDS = 1
_ENDLESS_SECONDS = 365 * 86_400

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
        self._lend()

    @classmethod
    async def _acquire(
        cls,
        connection: Connection,
        request: v1.LockRequest,
        wait: float,
        on_lost: Callable[[], object] | None,
    ) -> Self:
        give_up = time.monotonic() + wait
        try:
            lease = (await connection.call(request)).lease
        except Locked:
            if not wait or (lease := await _wait_in_line(connection, request, give_up)) is None:
                raise
        return cls(connection, request.thread_id, lease, on_lost)

    @property
    def expires_at(self) -> datetime:
        return self.proto.expires_at.ToDatetime(UTC)

    async def __aenter__(self) -> Self:
        self._lend()  # again, since another task may have taken it, as under `asyncio.wait_for`
        return self

    async def __aexit__(self, *raised: object) -> None:
        await self.release(failed=raised[0] is not None)

    async def release(self, *, failed: bool = False) -> None:
        """Release the lease. If the daemon cannot be reached, the lease expires instead.

        With `failed`, as when a `with` block raises, what was accepted waits for another worker.
        """
        async with self._ending:
            if self.released:
                return
            self.released = True
        self._connection.dependents.discard(self)
        if not self.lost:
            self._renewal.stop()
        await _unlock(self._connection, self._thread_id, self.token, failed)

    async def close(self) -> None:
        """Release the lease as failed. A client that is closed while it holds one does this."""
        await self.release(failed=True)

    def _lend(self) -> None:
        """Let the adapters write under this lease, when the current context calls them."""
        address = ",".join(target.address for target in self._connection.targets)
        held_leases.note((address, self._connection.target.namespace, self._thread_id), self)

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


async def _wait_in_line(
    connection: Connection, lock: v1.LockRequest, give_up: float
) -> v1.Lease | None:
    """The lease, or None if the time `give_up` comes first."""
    ttl = lock.ttl if lock.HasField("ttl") else None
    request = v1.WaitForLeaseRequest(thread_id=lock.thread_id, holder=lock.holder, ttl=ttl)

    def join() -> Pages:
        if (left := give_up - time.monotonic()) < _ENDLESS_SECONDS:
            request.timeout.FromTimedelta(timedelta(seconds=max(left, 0)))
        return Pages(connection, request)

    pages = join()
    try:
        while (left := give_up + _GRACE_SECONDS - time.monotonic()) > 0:
            page = await pages.next(connection.deadline(left))
            if not page.HasField("lease"):
                request.resume_token = page.resume_token
                continue
            with suppress(LeaseLost):
                return await _confirm(connection, lock.thread_id, page.lease.token)
            pages.close()
            pages = join()
    except (Locked, TimeoutError):
        pass
    finally:
        pages.close()
    return None


async def _confirm(connection: Connection, thread_id: str, token: str) -> v1.Lease:
    try:
        reply = await connection.call(v1.RenewRequest(thread_id=thread_id, lease_token=token))
    except Error:
        raise
    except BaseException:  # The caller was cancelled, and the Renew may have taken effect.
        await _unlock(connection, thread_id, token, failed=True)
        raise
    lease: v1.Lease = reply.lease
    return lease


async def _unlock(connection: Connection, thread_id: str, token: str, failed: bool) -> None:
    request = v1.UnlockRequest(thread_id=thread_id, lease_token=token, failed=failed)
    retry_for = min(connection.retry_for, _UNLOCK_RETRY_SECONDS)
    with suppress(Unavailable, NotFound):
        await connection.call(request, connection.deadline(retry_for=retry_for))
