"""Loads, stores and deletes the rows of records."""

from collections.abc import Iterator
from itertools import islice

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure
from threadd.daemon import heap
from threadd.daemon.core import codec, integrity, times
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, any_under
from threadd.daemon.storage.rows_pb2 import RecordRow

# Keys keep their order, so they cannot be hashed, and must fit LMDB's 511 bytes with their owner.
KEY_BYTES = 400


def live(txn: Reader, owner: bytes, key: bytes) -> RecordRow | None:
    row = _stored(txn, owner, key)
    return None if row is None or expired(row, txn.now) else row


def expired(row: RecordRow, now: int) -> bool:
    return 0 < row.expires <= now


def scan(
    txn: Reader, owner: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
) -> Iterator[tuple[bytes, RecordRow]]:
    """The owner's records in order. An expired one is among them until its timer fires."""
    pairs = txn.scan(keys.record(owner), low, high, reverse=reverse)
    return ((key, integrity.parse(RecordRow, value)) for key, value in pairs)


def describe(txn: Reader, key: bytes, row: RecordRow, *, with_value: bool = True) -> v1.Record:
    """The record as callers see it."""
    value = codec.decode(row, txn.pace) if with_value else b""
    record = v1.Record(key=key, version=row.version, value=value)
    if row.expires:
        times.assign(record.expires_at, row.expires)
    return record


def bounds(wanted: v1.KeyRange) -> tuple[bytes, bytes | None]:
    for field, bound in wanted.ListFields():
        # A bound may be one byte longer than a key, so that it can lie above the longest key.
        check_key(bound, f"range.{field.name}", KEY_BYTES + 1)
    ends = [end for end in (wanted.end, keys.past(wanted.prefix)) if end]
    return max(wanted.prefix, wanted.start), min(ends, default=None)


def check_key(key: bytes, subject: str, allowed: int = KEY_BYTES) -> None:
    if not key:
        raise InvalidInput(f"{subject} is empty; give at least one byte")
    if len(key) > allowed:
        raise failure(
            Reason.LIMIT_EXCEEDED,
            f"{subject} is longer than the limit of {KEY_BYTES} bytes; hash its long parts",
            limit="record_key_bytes",
            allowed=str(KEY_BYTES),
        )


def replace(txn: Writer, owner: Owner, key: bytes, row: RecordRow) -> None:
    if owner.names is not None:
        row.scope.CopyFrom(owner.names)
    if (old := txn.get(keys.record(owner.key, key))) is not None and (expires := _expiry(old)) != 0:
        _delete(txn, owner.key, key, expires)
    _put(txn, owner.key, key, row)


def copy(txn: Writer, source: bytes, target: bytes) -> None:
    for key, value in list(txn.scan(keys.record(source))):
        row = integrity.parse(RecordRow, value)
        # The version is new, or one read from an earlier thread with the same id could match it.
        row.version = txn.now
        _put(txn, target, key, row)


def drop(txn: Writer, owner_prefix: bytes, most: int | None = None) -> int:
    """Delete the records of every owner under the prefix, or only the first `most`."""
    pairs = islice(txn.scan(keys.record(owner_prefix)), most)
    doomed = [(rest, _expiry(value)) for rest, value in pairs]
    for rest, expires in doomed:
        _delete(txn, owner_prefix, rest, expires)
    return len(doomed)


def abandon(txn: Writer, owner: bytes) -> None:
    """Leave a deleted owner's records to the collector."""
    if any_under(txn, keys.record(owner)):
        txn.put(keys.unreferenced_records(owner), b"")


def expire(txn: Writer, subject: bytes, time: int) -> None:
    """Delete the record whose timer fired. A timer that damage left behind deletes no other."""
    if (value := txn.get(keys.record(subject))) is not None and _expiry(value) in (time, None):
        txn.delete(keys.record(subject))


def _expiry(value: bytes) -> int | None:
    """When the record expires: 0 for never, and None if its row is too damaged to say."""
    row = integrity.unless_damaged(integrity.parse, RecordRow, value)
    return None if row is None or row.expires < 0 else row.expires


def _stored(txn: Reader, owner: bytes, key: bytes) -> RecordRow | None:
    value = txn.get(keys.record(owner, key))
    return None if value is None else integrity.parse(RecordRow, value)


def clear(txn: Writer, owner: bytes, low: bytes, high: bytes | None) -> list[bytes]:
    """Delete a range of records, and return the keys of those that had not expired."""
    rows = txn.scan(keys.record(owner), low, high)
    doomed = [(key, _expiry(value), len(value)) for key, value in rows]
    for key, expires, size in doomed:
        heap.warm(size, txn.pace)  # A deleted value is copied, for a rollback.
        _delete(txn, owner, key, expires)
    return [key for key, expires, _ in doomed if not expires or expires > txn.now]


def _put(txn: Writer, owner: bytes, key: bytes, row: RecordRow) -> None:
    txn.put(keys.record(owner, key), row.SerializeToString())
    if row.expires:
        txn.put(keys.timer(row.expires, owner + key, keys.RECORD_TIMER), b"")


def _delete(txn: Writer, owner: bytes, key: bytes, expires: int | None) -> None:
    txn.delete(keys.record(owner, key))
    if expires is None:
        timers = (keys.parse_timer(rest) for rest, _ in txn.scan(keys.TIMER))
        expires = next((time for time, subject, _ in timers if subject == owner + key), 0)
    if expires:
        txn.delete(keys.timer(expires, owner + key, keys.RECORD_TIMER))
