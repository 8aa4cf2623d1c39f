"""The transaction interface over one LMDB transaction.

LMDB may give views instead of bytes, so that a value's size is known before it is copied. A view
does not outlast a pause.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from threadd.daemon import heap
from threadd.daemon.storage import keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.lane import UNGUARDED, Guard
from threadd.daemon.storage.lmdb.environment import FLOOR_KEY, Environment
from threadd.daemon.storage.lmdb.recording import RecordingWriter
from threadd.daemon.storage.rows_pb2 import WalRecord


class LmdbReader(Reader):
    def __init__(self, tables: Environment, txn: Any, now: int, guard: Guard = UNGUARDED) -> None:
        self._tables, self._txn, self.now, self._guard = tables, txn, now, guard

    def get(self, key: bytes) -> bytes | None:
        self._guard.read(key)
        if (view := self._txn.get(key)) is None:
            return None
        if len(view) > heap.HUGE_BYTES:
            heap.warm(len(view), self._guard.step)
            view = self._txn.get(key)
        return bytes(view)

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return _scan(self._txn.cursor(), prefix, low, high, reverse, self._guard)

    def pace(self) -> None:
        self._guard.step()

    def lock_only_keys(self) -> None:
        self._guard.lock_only_keys()

    def log_head(self) -> int:
        self._guard.read_log()
        cursor = self._txn.cursor(self._tables.log)
        return int.from_bytes(cursor.key()) if cursor.last() else self.log_floor()

    def log_floor(self) -> int:
        self._guard.read_log()
        return int.from_bytes(self._txn.get(FLOOR_KEY, b"", db=self._tables.meta))

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        self._guard.read_log()
        log, start = self._tables.log, keys.number(after + 1)
        if topic is None:
            pairs = _scan(self._txn.cursor(log), b"", start, None, False)
        else:
            positions = _scan(self._txn.cursor(self._tables.topics), topic, start, None, False)
            pairs = ((at, bytes(self._txn.get(at, db=log))) for at, _ in positions)
        return [_entry(position, value) for position, value in islice(pairs, limit)]


class LmdbWriter(LmdbReader, RecordingWriter):
    def __init__(
        self, tables: Environment, txn: Any, clock: Clock, guard: Guard = UNGUARDED
    ) -> None:
        LmdbReader.__init__(self, tables, txn, clock.now(), guard)
        RecordingWriter.__init__(self, clock, guard)

    def _swap(self, key: bytes, value: bytes | None) -> bytes | None:
        old: bytes | None
        if value is not None:
            self._puts[key], old = value, self._txn.replace(key, value)
        elif (old := self._txn.pop(key)) is not None:
            self._puts.pop(key, None)
            self._deleted.append(key)
        return old

    def replay(self, serialized: bytes) -> None:
        """Make the changes of a `record` again."""
        record = WalRecord.FromString(serialized)
        for key in record.deleted_keys:
            self._txn.delete(key)
        self._txn.cursor().putmulti(zip(record.keys, record.values, strict=True))
        self._clock.reach(record.time)
        self._write_log(zip(record.topics, record.payloads, strict=True), record.trim_upto)

    def write_log(self) -> list[LogEntry]:
        return self.entries_after(self._write_log(self.logged, self.trim_upto))

    def _write_log(self, logged: Iterable[tuple[bytes, bytes]], trim_upto: int) -> int:
        """Return the head that the log had before."""
        txn, tables, head = self._txn, self._tables, self.log_head()
        floor = self.log_floor() if trim_upto else 0
        if trim_upto > floor:
            for position, topic, _ in self.read_log(floor, trim_upto - floor):
                txn.delete(keys.number(position), db=tables.log)
                txn.delete(topic + keys.number(position), db=tables.topics)
            txn.put(FLOOR_KEY, keys.number(trim_upto), db=tables.meta)
        entries, by_topic = [], []
        for position, (topic, payload) in enumerate(logged, head + 1):
            key = position.to_bytes(8)
            entries.append((key, b"%c%b%b" % (len(topic), topic, payload)))
            if topic:
                by_topic.append((topic + key, b""))
        txn.cursor(tables.log).putmulti(entries, append=True)
        txn.cursor(tables.topics).putmulti(by_topic)
        return head


def _entry(position: bytes, value: bytes) -> LogEntry:
    split = 1 + value[0]
    return LogEntry(int.from_bytes(position), value[1:split], value[split:])


def _scan(
    cursor: Any,
    prefix: bytes,
    low: bytes,
    high: bytes | None,
    reverse: bool,
    guard: Guard = UNGUARDED,
) -> Iterator[tuple[bytes, bytes]]:
    start = prefix + low
    stop = keys.past(prefix) if high is None else prefix + high
    cut = len(prefix)
    guard.scan(prefix, start, stop)
    if reverse:
        if cursor.prev() if stop and cursor.set_range(stop) else cursor.last():
            while (key := bytes(cursor.key())) >= start:
                yield key[cut:], _value(cursor, key, guard)
                guard.step()
                if not cursor.prev():
                    return
    elif cursor.set_range(start):
        # The cursor gives keys alone, so that a huge value just past the range is not copied.
        for key in map(bytes, cursor.iternext(values=False)):
            if stop is not None and key >= stop:
                return
            yield key[cut:], _value(cursor, key, guard)
            guard.step()


def _value(cursor: Any, key: bytes, guard: Guard) -> bytes:
    if len(view := cursor.value()) > heap.HUGE_BYTES:
        size = len(view)
        guard.read(key)  # If it were deleted in a pause, the cursor would give the next value.
        heap.warm(size, guard.step)
        view = cursor.value()
    return bytes(view)
