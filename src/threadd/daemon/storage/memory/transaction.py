"""The transaction interface over sorted dictionaries."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from sortedcontainers import SortedDict, SortedList

from threadd.daemon.storage import keys, sorted_pairs
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.lane import UNGUARDED, Guard
from threadd.daemon.storage.undo import UndoingWriter


@dataclass
class Tables:
    data: "SortedDict[bytes, bytes]" = field(default_factory=SortedDict)
    # The entries after `floor`, without a gap.
    log: list[LogEntry] = field(default_factory=list)
    floor: int = 0
    topics: "SortedList[tuple[bytes, int]]" = field(default_factory=SortedList)


class MemoryReader(Reader):
    def __init__(self, tables: Tables, now: int, guard: Guard = UNGUARDED) -> None:
        self._tables, self.now, self._guard = tables, now, guard

    def get(self, key: bytes) -> bytes | None:
        self._guard.read(key)
        return self._tables.data.get(key)

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        start, stop = prefix + low, keys.past(prefix) if high is None else prefix + high
        self._guard.scan(prefix, start, stop)
        for key, value in sorted_pairs.between(self._tables.data, start, stop, reverse):
            yield key[len(prefix) :], value
            self._guard.step()

    def pace(self) -> None:
        self._guard.step()

    def lock_only_keys(self) -> None:
        self._guard.lock_only_keys()

    def log_head(self) -> int:
        self._guard.read_log()
        return self._tables.floor + len(self._tables.log)

    def log_floor(self) -> int:
        self._guard.read_log()
        return self._tables.floor

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        log, floor = self._tables.log, self.log_floor()
        if topic is None:
            start = max(after - floor, 0)
            return log[start : start + limit]
        found = self._tables.topics.irange((topic, after + 1), (topic, self.log_head()))
        return [log[position - floor - 1] for _, position in islice(found, limit)]


class MemoryWriter(MemoryReader, UndoingWriter):
    def __init__(self, tables: Tables, clock: Clock, guard: Guard = UNGUARDED) -> None:
        MemoryReader.__init__(self, tables, clock.now(), guard)
        UndoingWriter.__init__(self, clock, guard)

    def _swap(self, key: bytes, value: bytes | None) -> bytes | None:
        old = self._tables.data.pop(key, None)
        if value is not None:
            self._tables.data[key] = value
        return old

    def commit(self) -> list[LogEntry]:
        """Trim the change log and add its new entries, which are returned."""
        tables, entries = self._tables, self.entries_after(self.log_head())
        if (forgotten := self.trim_upto - tables.floor) > 0:
            for entry in tables.log[:forgotten]:
                tables.topics.remove((entry.topic, entry.position))
            del tables.log[:forgotten]
            tables.floor = self.trim_upto
        tables.log += entries
        tables.topics.update((entry.topic, entry.position) for entry in entries)
        return entries
