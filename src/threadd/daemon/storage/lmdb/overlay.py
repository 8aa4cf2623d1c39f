"""Shows the write-ahead log's records on top of a read-only view, which cannot replay them."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter

from sortedcontainers import SortedDict

from threadd.daemon.storage import keys, sorted_pairs
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.lane import UNGUARDED, Guard
from threadd.daemon.storage.lmdb.recording import RecordingWriter
from threadd.daemon.storage.rows_pb2 import WalRecord

_KEY = itemgetter(0)


class Changes:
    """What has changed since a view."""

    def __init__(self, base: Reader) -> None:
        # The value of a deleted key is None.
        self.pairs: SortedDict[bytes, bytes | None] = SortedDict()
        self.logged: list[LogEntry] = []
        self.head, self.floor = base.log_head(), base.log_floor()

    def replay(self, serialized: bytes) -> None:
        record = WalRecord.FromString(serialized)
        self.pairs.update(dict.fromkeys(record.deleted_keys))
        self.pairs.update(zip(record.keys, record.values, strict=True))
        self.log(list(zip(record.topics, record.payloads, strict=True)), record.trim_upto)

    def log(self, entries: list[tuple[bytes, bytes]], trim_upto: int) -> list[LogEntry]:
        placed = [LogEntry(at, *entry) for at, entry in enumerate(entries, self.head + 1)]
        self.logged += placed
        self.head, self.floor = self.head + len(placed), max(self.floor, trim_upto)
        return placed


class Overlay(Reader):
    def __init__(self, base: Reader, changes: Changes, guard: Guard = UNGUARDED) -> None:
        self._base, self._changes, self._guard, self.now = base, changes, guard, base.now

    def get(self, key: bytes) -> bytes | None:
        self._guard.read(key)
        return self._value(key)

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        start, stop = prefix + low, keys.past(prefix) if high is None else prefix + high
        self._guard.scan(prefix, start, stop)
        within = sorted_pairs.between(self._changes.pairs, start, stop, reverse)
        changed = ((key[len(prefix) :], value) for key, value in within)
        stored = self._base.scan(prefix, low, high, reverse=reverse)
        # The merge is stable, so a key's changed value comes before its stored one.
        for rest, pairs in groupby(heapq.merge(changed, stored, key=_KEY, reverse=reverse), _KEY):
            if (value := next(pairs)[1]) is not None:
                yield rest, value
            self._guard.step()

    def pace(self) -> None:
        self._guard.step()

    def log_head(self) -> int:
        return self._changes.head

    def log_floor(self) -> int:
        return self._changes.floor

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        after, logged = max(after, self._changes.floor), self._changes.logged
        entries = self._base.read_log(after, limit, topic)
        start = bisect_left(logged, after + 1, key=_KEY)
        later = (entry for entry in logged[start:] if topic in (None, entry.topic))
        return [*entries, *islice(later, limit - len(entries))]

    def _value(self, key: bytes) -> bytes | None:
        pairs = self._changes.pairs
        return pairs[key] if key in pairs else self._base.get(key)


class OverlayWriter(Overlay, RecordingWriter):
    """Writes to the overlay alone. Only its record in the write-ahead log ever reaches LMDB."""

    def __init__(self, base: Reader, changes: Changes, clock: Clock, guard: Guard) -> None:
        Overlay.__init__(self, base, changes, guard)
        RecordingWriter.__init__(self, clock, guard)

    def _swap(self, key: bytes, value: bytes | None) -> bytes | None:
        old, self._changes.pairs[key] = self._value(key), value
        if value is not None:
            self._puts[key] = value
        elif old is not None:
            self._puts.pop(key, None)
            self._deleted.append(key)
        return old

    def write_log(self) -> list[LogEntry]:
        return self._changes.log(self.logged, self.trim_upto)
