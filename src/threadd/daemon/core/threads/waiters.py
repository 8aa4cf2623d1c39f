"""WaitForLease: a line of waiters, kept in the store so that all daemons of a fleet share it.

A ticket begins with the time at which its waiter came, so the line is in the order of its keys.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

from threadd import v1
from threadd.common.errors import Error, Unavailable
from threadd.daemon.core import paging, threads, times
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import leases
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer


async def wait_for_lease(
    store: Store, namespace: str, request: v1.WaitForLeaseRequest
) -> AsyncIterator[v1.WaitForLeaseResponse]:
    waiter, seconds = _Waiter(namespace, request), _seconds_allowed(request)
    await store.read(waiter.take_ticket)
    # Shielded, and waited for below, so that a caller that hangs up at once leaves nothing behind.
    joining = asyncio.ensure_future(store.write(waiter.join))
    try:
        await asyncio.shield(joining)
        yield v1.WaitForLeaseResponse(resume_token=paging.make_token("w", waiter.ticket))
        try:
            async with asyncio.timeout(seconds), store.following(waiter.uid):
                lease = await _handed_over(store, waiter)
        except TimeoutError:
            lease = await store.read(waiter.last_look)
    except BaseException:
        await asyncio.shield(_leave(store, waiter, joining))
        raise
    yield v1.WaitForLeaseResponse(lease=lease)


def _seconds_allowed(request: v1.WaitForLeaseRequest) -> float | None:
    if not request.HasField("timeout"):
        return None
    return times.checked_duration(request.timeout, "timeout") / times.SECOND


class _Waiter:
    def __init__(self, namespace: str, request: v1.WaitForLeaseRequest) -> None:
        self._namespace, self._request = namespace, request
        wanted = leases.asked_for(request)
        # This tells the row from that of a later call, which took up the place before this ended.
        wanted.token = secrets.token_hex(8)
        self._row = wanted.SerializeToString()
        self.uid = self.ticket = b""

    def take_ticket(self, txn: Reader) -> None:
        self.uid = threads.load(txn, self._namespace, self._request.thread_id).uid
        self.ticket = keys.new_id(txn.now)
        if token := self._request.resume_token:
            [self.ticket] = paging.parse_token(token, "w", 1)
            if len(self.ticket) != keys.ID_BYTES:
                raise paging.foreign_token()

    def join(self, txn: Writer) -> None:
        if self.look(txn)[0] is None:
            txn.put(keys.waiter(self.uid, self.ticket), self._row)
            thread = threads.indexed(txn, self.uid)
            if thread.lease.expires <= txn.now:
                leases.pass_on(txn, thread, "lapsed")

    def lease(self, txn: Reader) -> v1.Lease | None:
        """The lease, if it has been handed to this waiter."""
        if (thread := threads.by_uid(txn, self.uid)) is None:
            raise threads.not_found(self._request.thread_id)
        is_ours = thread.lease.ticket == self.ticket and thread.lease.expires > txn.now
        return leases.describe(thread) if is_ours else None

    def look(self, txn: Reader) -> tuple[v1.Lease | None, bool]:
        """The lease, and whether the waiter is still in line."""
        if not threads.in_reach(txn, self._namespace, self.uid):
            raise threads.not_found(self._request.thread_id)
        return self.lease(txn), txn.get(keys.waiter(self.uid, self.ticket)) is not None

    def last_look(self, txn: Reader) -> v1.Lease:
        """The time may have run out before the waiter first looked, even at a free thread."""
        if (lease := self.look(txn)[0]) is None:
            raise leases.locked(threads.indexed(txn, self.uid))
        return lease

    def leave(self, txn: Writer) -> None:
        if txn.get(key := keys.waiter(self.uid, self.ticket)) == self._row:
            txn.delete(key)
        elif self.lease(txn) is not None:
            leases.pass_on(txn, thread := threads.indexed(txn, self.uid), "released")
            threads.keep_alive(txn, thread)


async def _handed_over(store: Store, waiter: _Waiter) -> v1.Lease:
    while True:
        await store.pacer.take_turn()
        with store.watchers.to(waiter.uid) as subscription:
            if store.draining:
                raise Unavailable("the daemon is stopping; wait again with the resume_token")
            lease, is_in_line = await store.read(waiter.look)
            if lease is not None:
                return lease
            if is_in_line:
                await subscription.over()
            else:  # The lease came and lapsed while this daemon was too busy to see it.
                await store.write(waiter.join)


async def _leave(store: Store, waiter: _Waiter, joining: asyncio.Future[None]) -> None:
    """If this fails, the waiter costs the next one `CONFIRM_WITHIN`."""
    with suppress(Error):
        await joining
        await store.write(waiter.leave)
