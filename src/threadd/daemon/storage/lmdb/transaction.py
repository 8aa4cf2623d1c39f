"""The transaction interface over one LMDB transaction."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import lmdb

from threadd.daemon.storage import keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.lane import UNGUARDED, Guard
from threadd.daemon.storage.lmdb.environment import FLOOR_KEY, Environment
from threadd.daemon.storage.rows_pb2 import WalRecord
from threadd.daemon.storage.undo import UndoingWriter

# About what a change adds to a record besides its value.
_CHANGE_BYTES = 48


class LmdbReader(Reader):
    def __init__(self, tables: Environment, txn: Any, now: int, guard: Guard = UNGUARDED) -> None:
        self._tables, self._txn, self.now, self._guard = tables, txn, now, guard

    def get(self, key: bytes) -> bytes | None:
        self._guard.read(key)
        value: bytes | None = self._txn.get(key)
        return value

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return _scan(self._txn.cursor(), prefix, low, high, reverse, self._guard)

    def pace(self) -> None:
        self._guard.step()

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
            pairs = ((position, self._txn.get(position, db=log)) for position, _ in positions)
        return [_entry(position, value) for position, value in islice(pairs, limit)]


class LmdbWriter(LmdbReader, UndoingWriter):
    def __init__(
        self, tables: Environment, txn: Any, clock: Clock, guard: Guard = UNGUARDED
    ) -> None:
        LmdbReader.__init__(self, tables, txn, clock.now(), guard)
        UndoingWriter.__init__(self, clock, guard)
        # For the write-ahead log. A key may be in both, since a replay deletes before it puts.
        self._puts: dict[bytes, bytes] = {}
        self._deleted: list[bytes] = []

    def _swap(self, key: bytes, value: bytes | None) -> bytes | None:
        old: bytes | None
        if value is not None:
            self._puts[key], old = value, self._txn.replace(key, value)
        elif (old := self._txn.pop(key)) is not None:
            self._puts.pop(key, None)
            self._deleted.append(key)
        return old

    def _ends_transaction(self, error: BaseException) -> bool:
        return isinstance(error, lmdb.Error)

    def takes_room(self) -> bool:
        """Whether the store grows. Replies do not count, since a deletion has one too."""
        before = dict(reversed(self._undo))
        return (
            sum(
                _size(key, self._puts.get(key)) - _size(key, old)
                for key, old in before.items()
                if not key.startswith(keys.REPLY)
            )
            > 0
        )

    def is_larger_than(self, size: int) -> bool:
        """Whether the `record` would be, roughly."""
        size -= _CHANGE_BYTES * len(self._undo)
        return size < 0 or sum(map(len, self._puts.values())) > size

    def record(self) -> bytes:
        """All the changes as a record for the write-ahead log."""
        return WalRecord(
            time=self.now,
            keys=self._puts,
            values=self._puts.values(),
            deleted_keys=self._deleted,
            topics=[topic for topic, _ in self.logged],
            payloads=[payload for _, payload in self.logged],
            trim_upto=self.trim_upto,
        ).SerializeToString()

    def replay(self, serialized: bytes) -> None:
        """Make the changes of a `record` again."""
        record = WalRecord.FromString(serialized)
        for key in record.deleted_keys:
            self._txn.delete(key)
        self._txn.cursor().putmulti(zip(record.keys, record.values, strict=True))
        self.logged = list(zip(record.topics, record.payloads, strict=True))
        self._clock.reach(record.time)
        self.trim_log(record.trim_upto)
        self.write_log()

    def write_log(self) -> list[LogEntry]:
        """Trim the change log and add its new entries, as the last step before the commit."""
        txn, tables, logged = self._txn, self._tables, self._entries_after(self.log_head())
        floor = self.log_floor() if self.trim_upto else 0
        if self.trim_upto > floor:
            for position, topic, _ in self.read_log(floor, self.trim_upto - floor):
                txn.delete(keys.number(position), db=tables.log)
                txn.delete(topic + keys.number(position), db=tables.topics)
            txn.put(FLOOR_KEY, keys.number(self.trim_upto), db=tables.meta)
        entries, by_topic = [], []
        for position, topic, payload in logged:
            key = position.to_bytes(8)
            entries.append((key, b"%c%b%b" % (len(topic), topic, payload)))
            if topic:
                by_topic.append((topic + key, b""))
        txn.cursor(tables.log).putmulti(entries, append=True)
        txn.cursor(tables.topics).putmulti(by_topic)
        return logged


def _size(key: bytes, value: bytes | None) -> int:
    return 0 if value is None else len(key) + len(value)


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
            while (key := cursor.key()) >= start:
                yield key[cut:], cursor.value()
                guard.step()
                if not cursor.prev():
                    return
    elif cursor.set_range(start):
        # The cursor gives keys alone, so that a huge value just past the range is not copied.
        for key in cursor.iternext(values=False):
            if stop is not None and key >= stop:
                return
            yield key[cut:], cursor.value()
            guard.step()
