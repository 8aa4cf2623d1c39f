"""Writing records: an owner's opaque values under ordered keys."""

from collections.abc import Iterator
from itertools import islice

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure
from threadd.daemon.core import codec, owners, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import RecordRow

# Keys keep their order, so they cannot be hashed, and must fit LMDB's 511 bytes with their owner.
KEY_BYTES = 400


def write_records(call: Call, request: v1.WriteRecordsRequest) -> Step[v1.WriteRecordsResponse]:
    prepared = [_prepare(call, change, f"changes[{i}]") for i, change in enumerate(request.changes)]
    for wanted in request.expected:
        check_key(wanted.key, "a key in expected")

    def step(txn: Writer) -> v1.WriteRecordsResponse:
        owner = owners.resolve(txn, call.namespace, request.scope)
        for wanted in request.expected:
            row = live(txn, owner.key, wanted.key)
            if (0 if row is None else row.version) != wanted.version:
                raise failure(
                    Reason.RECORD_MISMATCH,
                    f"the record {wanted.key[:80]!r} is not at the expected version; get it again",
                )
        counts = [
            _apply(txn, owner, change, frame)
            for change, frame in zip(request.changes, prepared, strict=True)
        ]
        # It is activity for the thread's ttl, but none of its history, fields or state.
        if owner.thread is not None and any(counts):
            threads.keep_alive(txn, owner.thread)
        return v1.WriteRecordsResponse(counts=counts, version=txn.now)

    return step


def live(txn: Reader, owner: bytes, key: bytes) -> RecordRow | None:
    row = _stored(txn, owner, key)
    return None if row is None or expired(row, txn.now) else row


def expired(row: RecordRow, now: int) -> bool:
    return 0 < row.expires <= now


def scan(
    txn: Reader, owner: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
) -> Iterator[tuple[bytes, RecordRow]]:
    """Expired records too, until their timer fires."""
    pairs = txn.scan(keys.record(owner), low, high, reverse=reverse)
    return ((key, RecordRow.FromString(value)) for key, value in pairs)


def bounds(wanted: v1.KeyRange) -> tuple[bytes, bytes | None]:
    for field, bound in wanted.ListFields():
        # One byte more than a key, for the bound just above the longest.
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
    if (old := _stored(txn, owner.key, key)) is not None and old.expires:
        _delete(txn, owner.key, key, old.expires)
    _put(txn, owner.key, key, row)


def copy(txn: Writer, source: bytes, target: bytes) -> None:
    for key, row in list(scan(txn, source)):
        # Or a version that was read from an earlier thread with the target's id could match.
        row.version = txn.now
        _put(txn, target, key, row)


def drop(txn: Writer, owner_prefix: bytes, most: int | None = None) -> int:
    """Delete the records of every owner under the prefix, or only the first `most`."""
    doomed = [(rest, row.expires) for rest, row in islice(scan(txn, owner_prefix), most)]
    for rest, expires in doomed:
        _delete(txn, owner_prefix, rest, expires)
    return len(doomed)


def _stored(txn: Reader, owner: bytes, key: bytes) -> RecordRow | None:
    value = txn.get(keys.record(owner, key))
    return None if value is None else RecordRow.FromString(value)


def _prepare(call: Call, change: v1.RecordChange, at: str) -> bytes:
    """Check the change, and compress the value if it has one."""
    match change.WhichOneof("kind"):
        case "put":
            put = change.put
            check_key(put.key, f"{at}.put.key")
            call.limits.check("max_turn_bytes", len(value := put.value), f"{at}.put.value")
            if put.HasField("ttl"):
                times.checked_duration(put.ttl, f"{at}.put.ttl")
            return codec.encode(value)
        case "delete_range":
            bounds(change.delete_range)
        case None:
            raise InvalidInput(f"{at} is empty; set put, delete, delete_range or refresh")
        case kind:
            check_key(getattr(change, kind), f"{at}.{kind}")
    return b""


def _apply(txn: Writer, owner: Owner, change: v1.RecordChange, frame: bytes) -> int:
    if change.HasField("delete_range"):
        return _clear(txn, owner.key, *bounds(change.delete_range))
    if change.delete:
        return _clear(txn, owner.key, change.delete, keys.after(change.delete))
    row: RecordRow | None
    if key := change.refresh:
        if (row := live(txn, owner.key, key)) is None or not row.ttl:
            return 0
    else:
        put = change.put
        key = put.key
        if put.if_absent and live(txn, owner.key, key) is not None:
            return 0
        row = RecordRow(frame=frame, version=txn.now, ttl=times.nanos(put.ttl))
    row.expires = row.ttl and txn.now + row.ttl
    replace(txn, owner, key, row)
    return 1


def _clear(txn: Writer, owner: bytes, low: bytes, high: bytes | None) -> int:
    doomed = [(key, row.expires) for key, row in scan(txn, owner, low, high)]
    for key, expires in doomed:
        _delete(txn, owner, key, expires)
    return sum(not 0 < expires <= txn.now for _, expires in doomed)


def _put(txn: Writer, owner: bytes, key: bytes, row: RecordRow) -> None:
    txn.put(keys.record(owner, key), row.SerializeToString())
    if row.expires:
        txn.put(keys.timer(row.expires, owner + key, keys.RECORD_TIMER), b"")


def _delete(txn: Writer, owner: bytes, key: bytes, expires: int) -> None:
    txn.delete(keys.record(owner, key))
    if expires:
        txn.delete(keys.timer(expires, owner + key, keys.RECORD_TIMER))
