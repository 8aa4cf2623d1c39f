"""Shows the write-ahead log's records on top of a read-only view, which cannot replay them."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.rows_pb2 import WalRecord

_KEY = itemgetter(0)


class Overlay(Reader):
    def __init__(self, base: Reader, records: Iterable[bytes]) -> None:
        self._base, self.now = base, base.now
        # The value of a deleted key is None.
        self._changed: dict[bytes, bytes | None] = {}
        self._logged: list[LogEntry] = []
        self._head, self._floor = base.log_head(), base.log_floor()
        for record in map(WalRecord.FromString, records):
            self._changed.update(dict.fromkeys(record.deleted_keys))
            self._changed.update(zip(record.keys, record.values, strict=True))
            for topic, payload in zip(record.topics, record.payloads, strict=True):
                self._head += 1
                self._logged.append(LogEntry(self._head, topic, payload))
            self._floor = max(self._floor, record.trim_upto)
        self._sorted_keys = sorted(self._changed)

    def get(self, key: bytes) -> bytes | None:
        return self._changed[key] if key in self._changed else self._base.get(key)

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        stop = keys.past(prefix) if high is None else prefix + high
        first = bisect_left(self._sorted_keys, prefix + low)
        end = None if stop is None else bisect_left(self._sorted_keys, stop)
        within = self._sorted_keys[first:end][:: -1 if reverse else 1]
        changed = ((key[len(prefix) :], self._changed[key]) for key in within)
        stored = self._base.scan(prefix, low, high, reverse=reverse)
        # The merge is stable, so a key's changed value comes before its stored one.
        for rest, pairs in groupby(heapq.merge(changed, stored, key=_KEY, reverse=reverse), _KEY):
            if (value := next(pairs)[1]) is not None:
                yield rest, value

    def log_head(self) -> int:
        return self._head

    def log_floor(self) -> int:
        return self._floor

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        after = max(after, self._floor)
        entries = self._base.read_log(after, limit, topic)
        start = bisect_left(self._logged, after + 1, key=_KEY)
        later = (entry for entry in self._logged[start:] if topic in (None, entry.topic))
        return [*entries, *islice(later, limit - len(entries))]
