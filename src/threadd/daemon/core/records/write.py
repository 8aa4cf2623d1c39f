"""WriteRecords: puts, deletions and refreshes that happen together, if the versions match."""

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure
from threadd.daemon.core import codec, owners, records, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import RecordRow


def write_records(call: Call, request: v1.WriteRecordsRequest) -> Step[v1.WriteRecordsResponse]:
    prepared = [_prepare(call, change, f"changes[{i}]") for i, change in enumerate(request.changes)]
    for wanted in request.expected:
        records.check_key(wanted.key, "a key in expected")

    def step(txn: Writer) -> v1.WriteRecordsResponse:
        owner = owners.resolve(txn, call.namespace, request.scope)
        for wanted in request.expected:
            row = records.live(txn, owner.key, wanted.key)
            if (0 if row is None else row.version) != wanted.version:
                raise failure(
                    Reason.RECORD_MISMATCH,
                    f"the record {wanted.key[:80]!r} is not at the expected version; get it again",
                )
        counts = [
            _apply(txn, owner, change, frame)
            for change, frame in zip(request.changes, prepared, strict=True)
        ]
        # Writing records restarts the thread's ttl, but does not raise its version.
        if owner.thread is not None and any(counts):
            threads.keep_alive(txn, owner.thread)
        return v1.WriteRecordsResponse(counts=counts, version=txn.now)

    return step


def _prepare(call: Call, change: v1.RecordChange, at: str) -> bytes:
    """Check the change, and encode its value if it has one."""
    match change.WhichOneof("kind"):
        case "put":
            put = change.put
            records.check_key(put.key, f"{at}.put.key")
            call.limits.check("max_turn_bytes", len(value := put.value), f"{at}.put.value")
            if put.HasField("ttl"):
                times.checked_duration(put.ttl, f"{at}.put.ttl")
            return codec.encode(value)
        case "delete_range":
            records.bounds(change.delete_range)
        case None:
            raise InvalidInput(f"{at} is empty; set put, delete, delete_range or refresh")
        case kind:
            records.check_key(getattr(change, kind), f"{at}.{kind}")
    return b""


def _apply(txn: Writer, owner: Owner, change: v1.RecordChange, frame: bytes) -> int:
    """Return how many records the change affected."""
    if change.HasField("delete_range"):
        return records.clear(txn, owner.key, *records.bounds(change.delete_range))
    if change.delete:
        return records.clear(txn, owner.key, change.delete, keys.after(change.delete))
    row: RecordRow | None
    if key := change.refresh:
        if (row := records.live(txn, owner.key, key)) is None or not row.ttl:
            return 0
    else:
        put = change.put
        key = put.key
        if put.if_absent and records.live(txn, owner.key, key) is not None:
            return 0
        row = RecordRow(frame=frame, version=txn.now, ttl=times.nanos(put.ttl))
    row.expires = row.ttl and txn.now + row.ttl
    records.replace(txn, owner, key, row)
    return 1
