"""Leases: the right to change a thread's history, for a time."""

import secrets

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, failure, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import changelog, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import LeaseRow, ThreadRow

DEFAULT_TTL = 30 * times.SECOND


def check_fence(thread: ThreadRow, token: str, now: int) -> None:
    """The guarantee FENCED: refuse a write that lacks the lease's token, or has a lapsed one."""
    if token and not _holds(thread, token, now):
        raise failure(
            Reason.LEASE_LOST,
            f"the lease on thread {quoted(thread.info.id)} has lapsed or was taken over;"
            " lock it again, and read what changed",
        )
    if not token and thread.lease.expires > now:
        raise _locked(thread)


def lock(call: Call, request: v1.LockRequest) -> Step[v1.LockResponse]:
    check_name(request.holder, "holder")
    ttl = times.checked_duration(request.ttl, "ttl") if request.HasField("ttl") else DEFAULT_TTL
    if not ttl:
        raise InvalidInput("ttl is zero; give the lease some time, or leave ttl out")

    def step(txn: Writer) -> v1.LockResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        held = thread.lease.expires > txn.now
        if held and not request.preempt:
            raise _locked(thread)
        if thread.HasField("lease"):
            end(txn, thread, "preempted" if held else "lapsed")
        thread.fence += 1
        thread.lease.CopyFrom(LeaseRow(token=secrets.token_hex(16), holder=request.holder, ttl=ttl))
        _report(txn, thread, "acquired")
        return v1.LockResponse(lease=_extend(txn, thread))

    return step


def renew(call: Call, request: v1.RenewRequest) -> Step[v1.RenewResponse]:
    _require(request.lease_token)

    def step(txn: Writer) -> v1.RenewResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        check_fence(thread, request.lease_token, txn.now)
        cancel_timer(txn, thread)
        return v1.RenewResponse(lease=_extend(txn, thread))

    return step


def unlock(call: Call, request: v1.UnlockRequest) -> Step[v1.UnlockResponse]:
    _require(request.lease_token)

    def step(txn: Writer) -> v1.UnlockResponse:
        thread = threads.find(txn, call.namespace, request.thread_id)
        if thread is None or not _holds(thread, request.lease_token, txn.now):
            threads.keep_alive(txn, thread)
            return v1.UnlockResponse(released=False)
        end(txn, thread, "released")
        threads.keep_alive(txn, thread)
        return v1.UnlockResponse(released=True)

    return step


def end(txn: Writer, thread: ThreadRow, how: str) -> None:
    """Remove the lease and tell watchers. The caller saves the thread."""
    _report(txn, thread, how)
    cancel_timer(txn, thread)
    thread.ClearField("lease")


def cancel_timer(txn: Writer, thread: ThreadRow) -> None:
    txn.delete(keys.timer(thread.lease.expires, thread.uid, keys.LEASE_TIMER))


def _extend(txn: Writer, thread: ThreadRow) -> v1.Lease:
    row = thread.lease
    row.expires = txn.now + row.ttl
    txn.put(keys.timer(row.expires, thread.uid, keys.LEASE_TIMER), b"")
    threads.keep_alive(txn, thread)
    lease = v1.Lease(token=row.token, holder=row.holder, fence=thread.fence)
    times.assign(lease.expires_at, row.expires)
    times.assign(lease.ttl, row.ttl)
    return lease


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


def _locked(thread: ThreadRow) -> Error:
    holder, expires_at = thread.lease.holder, times.text(thread.lease.expires)
    return failure(
        Reason.LOCKED,
        f"thread {quoted(thread.info.id)} is locked by {quoted(holder)} until {expires_at};"
        " wait for it, or take the lease with preempt",
        holder=holder,
        expires_at=expires_at,
    )
