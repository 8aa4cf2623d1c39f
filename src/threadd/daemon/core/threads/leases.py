"""Leases: the right to change a thread's history, for a time.

A lease that ends is handed to the first waiter in the same commit, so no one can jump the line.
"""

import secrets

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, failure, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import changelog, integrity, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer, any_under, first
from threadd.daemon.storage.rows_pb2 import LeaseRow, ThreadRow

DEFAULT_TTL = 30 * times.SECOND
# A lease that is handed to a waiter lasts this long until it is renewed, in case it has died.
CONFIRM_WITHIN = 2 * times.SECOND


def check_fence(thread: ThreadRow, token: str, now: int) -> None:
    """The guarantee FENCED: refuse a write that lacks the lease's token, or has a lapsed one."""
    if token and not _holds(thread, token, now):
        raise failure(
            Reason.LEASE_LOST,
            f"the lease on thread {quoted(thread.info.id)} has lapsed or was taken over;"
            " lock it again, and read what changed",
        )
    if not token and thread.lease.expires > now:
        raise locked(thread)


def asked_for(request: v1.LockRequest | v1.WaitForLeaseRequest) -> LeaseRow:
    check_name(request.holder, "holder")
    ttl = times.checked_duration(request.ttl, "ttl") if request.HasField("ttl") else DEFAULT_TTL
    if not ttl:
        raise InvalidInput("ttl is zero; give the lease some time, or leave ttl out")
    return LeaseRow(holder=request.holder, ttl=ttl)


def lock(call: Call, request: v1.LockRequest) -> Step[v1.LockResponse]:
    wanted = asked_for(request)

    def step(txn: Writer) -> v1.LockResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        if thread.HasField("lease"):
            held = thread.lease.expires > txn.now
            if not request.preempt and (held or any_under(txn, keys.waiter(thread.uid))):
                raise locked(thread)
            if held:  # Preempting is a stop button, so no other worker is to take up the reply.
                _drop_what_was_accepted(thread)
            _end(txn, thread, "preempted" if held else "lapsed")
        _grant(txn, thread, wanted, wanted.ttl)
        return v1.LockResponse(lease=describe(thread))

    return step


def renew(call: Call, request: v1.RenewRequest) -> Step[v1.RenewResponse]:
    _require(request.lease_token)

    def step(txn: Writer) -> v1.RenewResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        check_fence(thread, request.lease_token, txn.now)
        cancel_timer(txn, thread)
        thread.lease.ticket = b""
        _extend(txn, thread, thread.lease.ttl)
        return v1.RenewResponse(lease=describe(thread))

    return step


def unlock(call: Call, request: v1.UnlockRequest) -> Step[v1.UnlockResponse]:
    _require(request.lease_token)

    def step(txn: Writer) -> v1.UnlockResponse:
        thread = threads.find(txn, call.namespace, request.thread_id)
        if thread is None or not _holds(thread, request.lease_token, txn.now):
            threads.keep_alive(txn, thread)
            return v1.UnlockResponse(released=False)
        if not request.failed:
            _drop_what_was_accepted(thread)
        pass_on(txn, thread, "released")
        threads.keep_alive(txn, thread)
        return v1.UnlockResponse(released=True)

    return step


def pass_on(txn: Writer, thread: ThreadRow, how: str) -> None:
    """End any lease, and hand it to the first waiter. The caller saves the thread."""
    if thread.HasField("lease"):
        _end(txn, thread, how)
    while waiter := first(txn.scan(keys.waiter(thread.uid))):
        ticket, value = waiter
        txn.delete(keys.waiter(thread.uid, ticket))
        wanted = integrity.unless_damaged(integrity.parse, LeaseRow, value)
        if wanted is not None and wanted.ttl > 0:
            wanted.ticket = ticket
            return _grant(txn, thread, wanted, min(wanted.ttl, CONFIRM_WITHIN))


def describe(thread: ThreadRow) -> v1.Lease:
    row = thread.lease
    lease = v1.Lease(token=row.token, holder=row.holder, fence=thread.fence)
    times.assign(lease.expires_at, row.expires)
    times.assign(lease.ttl, row.ttl)
    return lease


def cancel_timer(txn: Writer, thread: ThreadRow) -> None:
    txn.delete(keys.timer(thread.lease.expires, thread.uid, keys.LEASE_TIMER))


def _grant(txn: Writer, thread: ThreadRow, wanted: LeaseRow, duration: int) -> None:
    thread.fence += 1
    thread.lease.CopyFrom(wanted)
    thread.lease.token = secrets.token_hex(16)
    _report(txn, thread, "acquired")
    _extend(txn, thread, duration)


def _extend(txn: Writer, thread: ThreadRow, duration: int) -> None:
    thread.lease.expires = txn.now + duration
    txn.put(keys.timer(thread.lease.expires, thread.uid, keys.LEASE_TIMER), b"")
    threads.keep_alive(txn, thread)


def _end(txn: Writer, thread: ThreadRow, how: str) -> None:
    _report(txn, thread, how)
    cancel_timer(txn, thread)
    thread.ClearField("lease")
    threads.update_waiting(txn, thread)


def _drop_what_was_accepted(thread: ThreadRow) -> None:
    if thread.lease.accepted:
        thread.info.unanswered = False


def _holds(thread: ThreadRow, token: str, now: int) -> bool:
    return thread.lease.expires > now and token == thread.lease.token


def _require(token: str) -> None:
    if not token:
        raise InvalidInput("lease_token is empty; give the token that Lock returned")


def _report(txn: Writer, thread: ThreadRow, how: str) -> None:
    change = changelog.about(thread)
    change.event.lease_changed.CopyFrom(
        v1.LeaseChanged(change=how, holder=thread.lease.holder, fence=thread.fence)
    )
    changelog.record(txn, change)


def locked(thread: ThreadRow) -> Error:
    holder, expires_at = thread.lease.holder, times.text(thread.lease.expires)
    return failure(
        Reason.LOCKED,
        f"thread {quoted(thread.info.id)} is locked by {quoted(holder)} until {expires_at};"
        " wait for it, or take the lease with preempt",
        holder=holder,
        expires_at=expires_at,
    )
