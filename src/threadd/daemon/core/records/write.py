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
        changes = _Changes(txn, owner)
        for wanted in request.expected:
            if changes.version(wanted.key) != wanted.version:
                raise failure(
                    Reason.RECORD_MISMATCH,
                    f"the record {wanted.key[:80]!r} is not at the expected version; get it again",
                )
        counts = [changes.apply(*each) for each in zip(request.changes, prepared, strict=True)]
        if owner.thread is not None and any(counts):
            threads.mark_written(txn, owner.thread)
        else:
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


class _Changes:
    """Applies one request's changes. A large record is read once, however often it is named."""

    def __init__(self, txn: Writer, owner: Owner) -> None:
        self._txn, self._owner = txn, owner
        # Each live record's version, or 0 for none; and what refreshing it again would count.
        self._versions: dict[bytes, int] = {}
        self._refreshed: dict[bytes, int] = {}

    def version(self, key: bytes) -> int:
        self._txn.pace()
        if key not in self._versions:
            row = records.live(self._txn, self._owner.key, key)
            self._versions[key] = 0 if row is None else row.version
        return self._versions[key]

    def apply(self, change: v1.RecordChange, frame: bytes) -> int:
        """Return how many records the change affected."""
        if change.HasField("delete_range"):
            return self._clear(*records.bounds(change.delete_range))
        if change.delete:
            return self._clear(change.delete, keys.after(change.delete))
        if change.refresh:
            return self._refresh(change.refresh)
        put = change.put
        if put.if_absent and self.version(put.key):
            return 0
        self._put(put.key, RecordRow(frame=frame, version=self._txn.now, ttl=times.nanos(put.ttl)))
        return 1

    def _clear(self, low: bytes, high: bytes | None) -> int:
        deleted = records.clear(self._txn, self._owner.key, low, high)
        for key in deleted:
            self._txn.pace()
            self._versions[key] = self._refreshed[key] = 0
        return len(deleted)

    def _refresh(self, key: bytes) -> int:
        self._txn.pace()
        if key not in self._refreshed:
            self._refreshed[key] = 0
            if (row := records.live(self._txn, self._owner.key, key)) is not None and row.ttl:
                self._put(key, row)
        return self._refreshed[key]

    def _put(self, key: bytes, row: RecordRow) -> None:
        row.expires = row.ttl and self._txn.now + row.ttl
        records.replace(self._txn, self._owner, key, row)
        self._versions[key], self._refreshed[key] = row.version, int(bool(row.ttl))
