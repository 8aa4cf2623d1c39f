"""GetRecords and ScanRecords. They are no streams, which would double the cost of a small read."""

from threadd import v1
from threadd.common.limits import PAGE_BYTES, PAGE_RECORDS
from threadd.daemon.core import codec, owners, paging, records, times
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
    page, size = v1.GetRecordsResponse(), 0
    wanted = request.keys[start : start + PAGE_RECORDS]
    for key in txn.ahead(wanted, lambda txn, key: records.live(txn, owner, key)):
        records.check_key(key, "a key in keys")
        if (row := records.live(txn, owner, key)) is not None:
            more = len(key) + codec.size(row)
            if size and size + more > PAGE_BYTES:
                break
            size += more
            _describe(key, row, page.records.add(value=codec.decode(row)))
        start += 1
    if start < len(request.keys):
        page.resume_token = paging.make_token("g", keys.number(start))
    return page


def scan_records(txn: Reader, call: Call, request: v1.ScanRecordsRequest) -> v1.ScanRecordsResponse:
    (low, high), sent = records.bounds(request.range), 0
    owner = owners.resolve(txn, call.namespace, request.scope).key
    if request.resume_token:
        seen, count = paging.parse_token(request.resume_token, "s", 2)
        if not 0 < len(seen) <= records.KEY_BYTES or len(count) != 8:
            raise paging.foreign_token()
        sent = int.from_bytes(count)
        if request.descending:
            high = min(high or seen, seen)
        else:
            low = max(low, keys.after(seen))
    page, size, last = v1.ScanRecordsResponse(), 0, b""
    rows = records.scan(txn, owner, low, high, reverse=request.descending)
    for looked_at, (key, row) in enumerate(rows):
        more = len(key) + (0 if request.keys_only else codec.size(row))
        if last and (size + more > PAGE_BYTES or looked_at >= PAGE_RECORDS):
            page.resume_token = paging.make_token("s", last, keys.number(sent + len(page.records)))
            break
        size, last = size + more, key
        if not records.expired(row, txn.now):
            value = b"" if request.keys_only else codec.decode(row)
            _describe(key, row, page.records.add(value=value))
            if 0 < request.limit <= sent + len(page.records):
                break
    return page


def _describe(key: bytes, row: RecordRow, record: v1.Record) -> None:
    record.key, record.version = key, row.version
    if row.expires:
        times.assign(record.expires_at, row.expires)
