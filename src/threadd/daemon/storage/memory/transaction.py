"""The transaction interface over sorted dictionaries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from sortedcontainers import SortedDict, SortedList

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import LogEntry, Reader


@dataclass
class Tables:
    data: "SortedDict[bytes, bytes]" = field(default_factory=SortedDict)
    # The entries after `floor`, without a gap.
    log: list[LogEntry] = field(default_factory=list)
    floor: int = 0
    topics: "SortedList[tuple[bytes, int]]" = field(default_factory=SortedList)


class MemoryReader(Reader):
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.now = time.time_ns()

    def get(self, key: bytes) -> bytes | None:
        return self._tables.data.get(key)

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        data = self._tables.data
        start, stop = prefix + low, keys.past(prefix) if high is None else prefix + high
        # A fresh seek for each key: a write anywhere would derail one of SortedDict's iterators.
        while key := next(data.irange(start, stop, (True, False), reverse), None):
            yield key[len(prefix) :], data[key]
            start, stop = (start, key) if reverse else (keys.after(key), stop)

    def log_head(self) -> int:
        return self._tables.floor + len(self._tables.log)

    def log_floor(self) -> int:
        return self._tables.floor

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        log, floor = self._tables.log, self._tables.floor
        if topic is None:
            start = max(after - floor, 0)
            return log[start : start + limit]
        found = self._tables.topics.irange((topic, after + 1), (topic, self.log_head()))
        return [log[position - floor - 1] for _, position in islice(found, limit)]


class MemoryWriter(MemoryReader):
    """Writes in place, and undoes them if a savepoint fails."""

    def __init__(self, tables: Tables, not_before: int) -> None:
        super().__init__(tables)
        self.now = max(self.now, not_before)
        self.logged: list[LogEntry] = []
        self.changed: list[tuple[bytes, bytes | None]] = []
        self._trim_upto = 0

    def put(self, key: bytes, value: bytes) -> None:
        self.changed.append((key, self.get(key)))
        self._tables.data[key] = value

    def delete(self, key: bytes) -> None:
        if key in self._tables.data:
            self.changed.append((key, self._tables.data.pop(key)))

    def log(self, topic: bytes, payload: bytes) -> None:
        self.logged.append(LogEntry(self.log_head() + len(self.logged) + 1, topic, payload))

    def trim_log(self, upto: int) -> None:
        self._trim_upto = max(self._trim_upto, upto)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.now = max(self.now + 1, time.time_ns())
        changed, logged, trim_upto = len(self.changed), len(self.logged), self._trim_upto
        try:
            yield
        except BaseException:
            for key, old in reversed(self.changed[changed:]):
                if old is None:
                    del self._tables.data[key]
                else:
                    self._tables.data[key] = old
            del self.changed[changed:], self.logged[logged:]
            self._trim_upto = trim_upto
            raise

    def commit(self) -> None:
        tables = self._tables
        if (forgotten := self._trim_upto - tables.floor) > 0:
            for entry in tables.log[:forgotten]:
                tables.topics.remove((entry.topic, entry.position))
            del tables.log[:forgotten]
            tables.floor = self._trim_upto
        tables.log += self.logged
        tables.topics.update((entry.topic, entry.position) for entry in self.logged)
