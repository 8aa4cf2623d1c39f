# Generated from ../aio/records.py by `make generate`.
"""Records: opaque values under sorted keys, owned by a thread, user, app or namespace."""

from collections.abc import Iterable, Mapping
from typing import Any

from threadd import v1
from threadd.client.arguments import Seconds, build
from threadd.client.record_changes import Change, Key, key_bytes, key_range
from threadd.client.results import Record, Written
from threadd.client.sync.connection import Connection
from threadd.client.sync.streams import Stream
from threadd.common import items
from threadd.common.errors import InvalidInput
from threadd.common.limits import PAGE_RECORDS


class Records:
    """An owner's records. Keys sort bytewise, and come back as bytes."""

    def __init__(self, connection: Connection, scope: v1.Scope) -> None:
        self._connection = connection
        self._scope = scope

    def get(self, key: Key) -> Record | None:
        return (self.get_many([key]))[0]

    def get_many(self, keys: Iterable[Key]) -> list[Record | None]:
        """For each key, its record or None."""
        if isinstance(keys, bytes | str):
            raise InvalidInput("keys takes a list; get() takes one key")
        wanted = [key_bytes(key) for key in keys]
        found = {}
        # The request for each further page repeats all its keys, so ask for one page at a time.
        start, size = 0, PAGE_RECORDS
        while some := wanted[start : start + size]:
            request = v1.GetRecordsRequest(scope=self._scope, keys=some)
            try:
                for record in Stream(self._connection, request, _records):
                    found[record.proto.key] = record
                start += size
            except InvalidInput as error:
                if not (size := items.allowed_by(error) or 0):
                    raise
        return [found.get(key) for key in wanted]

    def scan(
        self,
        prefix: Key = b"",
        *,
        start: Key = b"",
        end: Key | None = None,
        descending: bool = False,
        limit: int | None = None,
        keys_only: bool = False,
    ) -> Stream[Record]:
        """The records whose keys have `prefix`, from `start` on and below `end`."""
        request = build(
            v1.ScanRecordsRequest,
            scope=self._scope,
            range=key_range(prefix, start, end),
            descending=descending,
            limit=limit,
            keys_only=keys_only,
        )
        return Stream(self._connection, request, _records)._open()

    def put(
        self,
        key: Key,
        value: bytes,
        *,
        ttl: Seconds | None = None,
        if_absent: bool = False,
        expected_version: int | None = None,
        request_id: str | None = None,
    ) -> int | None:
        """Set a record, and return its version, or None if `if_absent` found one.

        Raises Conflict unless the record is at `expected_version`; 0 expects no record.
        """
        written = self.write(
            Change.put(key, value, ttl=ttl, if_absent=if_absent),
            expected=None if expected_version is None else {key: expected_version},
            request_id=request_id,
        )
        return written.version if written.counts[0] else None

    def delete(self, *keys: Key, request_id: str | None = None) -> int:
        """Delete the records, and return how many there were."""
        return sum((self.write(*map(Change.delete, keys), request_id=request_id)).counts)

    def delete_range(
        self,
        prefix: Key = b"",
        *,
        start: Key = b"",
        end: Key | None = None,
        request_id: str | None = None,
    ) -> int:
        """Delete what `scan` would yield, and return how many there were."""
        change = Change.delete_range(prefix, start=start, end=end)
        return (self.write(change, request_id=request_id)).counts[0]

    def write(
        self,
        *changes: v1.RecordChange,
        expected: Mapping[Any, int] | None = None,
        request_id: str | None = None,
    ) -> Written:
        """Make the changes in order, all or none, if each key in `expected` is at its version."""
        request = self.request(*changes, expected=expected, request_id=request_id)
        return Written(self._connection.call(request))

    def request(
        self,
        *changes: v1.RecordChange,
        expected: Mapping[Any, int] | None = None,
        request_id: str | None = None,
    ) -> v1.WriteRecordsRequest:
        """Build the request that `write` would send, for use in a batch with other writes."""
        return build(
            v1.WriteRecordsRequest,
            request_id=request_id,
            scope=self._scope,
            changes=changes,
            expected=[
                build(v1.RecordVersion, key=key_bytes(key), version=version)
                for key, version in (expected or {}).items()
            ],
        )


def _records(page: Any) -> Iterable[Record]:
    return map(Record, page.records)
