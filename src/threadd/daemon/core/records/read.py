"""GetRecords and ScanRecords. They are unary, as a stream would double a small read's cost."""

from threadd import v1
from threadd.common.limits import PAGE_RECORDS
from threadd.daemon.core import codec, owners, paging, records, threads
from threadd.daemon.core.call import Call
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import RecordRow


def get_records(txn: Reader, call: Call, request: v1.GetRecordsRequest) -> v1.GetRecordsResponse:
    owner = owners.resolve(txn, call.namespace, request.scope).key
    token = request.resume_token
    start = (
        min(int.from_bytes(paging.parse_token(token, "g", 1)[0]), len(request.keys)) if token else 0
    )
    page, budget = v1.GetRecordsResponse(), paging.Budget()

    def load(txn: Reader, key: bytes) -> tuple[bytes, RecordRow | None]:
        records.check_key(key, "a key in keys")
        return key, records.live(txn, owner, key)

    for key, row in paging.load_each(txn, load, request.keys[start : start + PAGE_RECORDS]):
        if row is not None:
            if not budget.admit(len(key) + codec.size(row)):
                break
            page.records.append(records.describe(txn, key, row))
        start += 1
    if start < len(request.keys):
        page.resume_token = paging.make_token("g", keys.number(start))
    return page


def scan_records(txn: Reader, call: Call, request: v1.ScanRecordsRequest) -> v1.ScanRecordsResponse:
    (low, high), sent = records.bounds(request.range), 0
    owner = owners.resolve(txn, call.namespace, request.scope)
    if request.resume_token:
        seen, count = paging.parse_token(request.resume_token, "s", 2)
        if not 0 < len(seen) <= records.KEY_BYTES or len(count) != 8:
            raise paging.foreign_token()
        sent = int.from_bytes(count)
        if request.descending:
            high = min(high or seen, seen)
        else:
            low = max(low, keys.after(seen))
    page, budget, last = v1.ScanRecordsResponse(), paging.Budget(PAGE_RECORDS), b""
    if owner.thread is not None:
        page.head = threads.head(owner.thread)
    for key, row in records.scan(txn, owner.key, low, high, reverse=request.descending):
        if not budget.admit(len(key) + (0 if request.keys_only else codec.size(row))):
            page.resume_token = paging.make_token("s", last, keys.number(sent + len(page.records)))
            break
        last = key
        if not records.expired(row, txn.now):
            page.records.append(records.describe(txn, key, row, with_value=not request.keys_only))
            if 0 < request.limit <= sent + len(page.records):
                break
    return page
