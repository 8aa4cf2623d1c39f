"""Expiry of leases, threads, records, tokens, and old entries of the change log."""

from collections.abc import Callable
from itertools import islice

from threadd.daemon.core import integrity, paging, records, threads, times, tokens
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import delete, fields, leases
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, first
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow

_SLICE = 200
_LOG_SLICE = 2000


async def fire_due(store: Store) -> float | None:
    """Fire the timers that are due, and return the seconds until the next, if one is set."""
    while (wait := await store.read(_seconds_to_next)) is not None and wait <= 0:
        await store.write(_write_each, _fire_timer, await store.read(_due))
    return wait


async def expire_by_default(store: Store, seconds: float) -> float:
    """Delete the idle threads that have no ttl of their own; return the seconds until the next."""
    ttl = int(seconds * times.SECOND)

    def left(thread: ThreadRow | None, now: int) -> int:
        if thread is None or thread.info.HasField("ttl"):
            return ttl
        return max(thread.touched + ttl, thread.lease.expires) - now

    def expire(txn: Writer, uid: bytes) -> None:
        if (thread := threads.if_sound(txn, uid)) is not None and left(thread, txn.now) <= 0:
            delete.remove(txn, thread, expired=True)

    soonest = ttl
    async for page in paging.scan(store.engine, keys.THREAD, most=_SLICE):
        now = await store.read(lambda txn: txn.now)
        waits = {uid: left(threads.unsealed(uid, value), now) for uid, value in page}
        if due := [uid for uid, wait in waits.items() if wait <= 0]:
            await store.write(_write_each, expire, due)
        soonest = min(soonest, *(wait if wait > 0 else ttl for wait in waits.values()))
    return soonest / times.SECOND


async def trim_log(store: Store) -> None:
    def last_expired(txn: Reader) -> int:
        cutoff, upto = txn.now - int(store.log_seconds * times.SECOND), 0
        floor = txn.log_floor()
        for limit in (1, _LOG_SLICE):
            for entry in txn.read_log(floor, limit):
                change = integrity.unless_damaged(integrity.parse, Change, entry.payload)
                if change is not None and change.time > cutoff:
                    return upto
                upto = entry.position
        return upto

    while upto := await store.read(last_expired):
        await store.write(_trim, upto)


async def trim_log_upto(store: Store, position: int) -> None:
    def next_cut(txn: Reader) -> int:
        entries = txn.read_log(txn.log_floor(), _LOG_SLICE)
        return max((entry.position for entry in entries if entry.position <= position), default=0)

    while upto := await store.read(next_cut):
        await store.write(_trim, upto)


def _trim(txn: Writer, upto: int) -> None:
    txn.trim_log(upto)


def _seconds_to_next(txn: Reader) -> float | None:
    soonest = first(txn.scan(keys.TIMER))
    return None if soonest is None else (keys.parse_number(soonest[0]) - txn.now) / times.SECOND


def _due(txn: Reader) -> list[bytes]:
    return [rest for rest, _ in islice(txn.scan(keys.TIMER, high=keys.number(txn.now + 1)), _SLICE)]


def _write_each(txn: Writer, rule: Callable[[Writer, bytes], None], subjects: list[bytes]) -> None:
    list(paging.load_each(txn, rule, subjects))


def _fire_timer(txn: Writer, rest: bytes) -> None:
    """Fire a timer that the caller found in a separate read.

    A scan here would lock the table of timers on PostgreSQL, and block the renewal of leases.
    """
    if txn.get(keys.TIMER + rest) is None:
        return
    txn.delete(keys.TIMER + rest)
    time, subject, purpose = keys.parse_timer(rest)
    if purpose == keys.RECORD_TIMER:
        records.expire(txn, subject, time)
    elif purpose == keys.TOKEN_TIMER:
        tokens.remove(txn, subject)
    elif (thread := threads.if_sound(txn, subject)) is not None:
        if purpose == keys.LEASE_TIMER:
            leases.pass_on(txn, thread, "lapsed")
        else:
            fields.schedule_expiry(txn, thread)
            if thread.expiry_timer <= txn.now:
                return delete.remove(txn, thread, expired=True)
        threads.save(txn, thread)
