"""GetRecords and ScanRecords."""

import asyncio
from collections.abc import AsyncIterator

from threadd import v1
from threadd.core import frames, owners, records, times, tokens
from threadd.core.store import Store
from threadd.limits import PAGE_BYTES
from threadd.storage import keys
from threadd.storage.engine import Reader
from threadd.storage.rows_pb2 import RecordRow

_PAGE_RECORDS = 1024


async def get_records(
    store: Store, namespace: str, request: v1.GetRecordsRequest
) -> AsyncIterator[v1.GetRecordsResponse]:
    for key in request.keys:
        records.check_key(key, "a key in keys")

    def next_page(txn: Reader, start: int) -> tuple[v1.GetRecordsResponse, int]:
        owner = owners.resolve(txn, namespace, request.scope).key
        page, size = v1.GetRecordsResponse(), 0
        wanted = request.keys[start : start + _PAGE_RECORDS]
        for key in txn.ahead(wanted, lambda key: txn.get(keys.record(owner, key))):
            if (row := records.live(txn, owner, key)) is not None:
                more = len(key) + frames.content_bytes(row)
                if size and size + more > PAGE_BYTES:
                    break
                size += more
                _describe(key, row, page.records.add(value=frames.decompress(row)))
            start += 1
        if start < len(request.keys):
            page.resume_token = tokens.pack("g", keys.number(start))
        return page, start

    token = request.resume_token
    start = int.from_bytes(tokens.unpack(token, "g", 1)[0]) if token else 0
    while True:
        page, start = await store.read(next_page, min(start, len(request.keys)))
        yield page
        if not page.resume_token:
            return
        await asyncio.sleep(0)


async def scan_records(
    store: Store, namespace: str, request: v1.ScanRecordsRequest
) -> AsyncIterator[v1.ScanRecordsResponse]:
    start, end = records.bounds(request.range)

    def next_page(txn: Reader, token: str) -> v1.ScanRecordsResponse:
        owner = owners.resolve(txn, namespace, request.scope).key
        low, high, sent = start, end, 0
        if token:
            seen, count = tokens.unpack(token, "s", 2)
            if not 0 < len(seen) <= records.KEY_BYTES or len(count) != 8:
                raise tokens.foreign()
            sent = int.from_bytes(count)
            if request.descending:
                high = min(high or seen, seen)
            else:
                low = max(low, keys.after(seen))
        page, size, last = v1.ScanRecordsResponse(), 0, b""
        rows = records.rows(txn, owner, low, high, reverse=request.descending)
        for looked_at, (key, row) in enumerate(rows):
            more = len(key) + (0 if request.keys_only else frames.content_bytes(row))
            if last and (size + more > PAGE_BYTES or looked_at >= _PAGE_RECORDS):
                page.resume_token = tokens.pack("s", last, keys.number(sent + len(page.records)))
                break
            size, last = size + more, key
            if not records.expired(row, txn.now):
                value = b"" if request.keys_only else frames.decompress(row)
                _describe(key, row, page.records.add(value=value))
                if 0 < request.limit <= sent + len(page.records):
                    break
        return page

    token = request.resume_token
    while True:
        page = await store.read(next_page, token)
        yield page
        if not (token := page.resume_token):
            return
        await asyncio.sleep(0)


def _describe(key: bytes, row: RecordRow, record: v1.Record) -> None:
    record.key, record.version = key, row.version
    if row.expires:
        times.assign(record.expires_at, row.expires)
