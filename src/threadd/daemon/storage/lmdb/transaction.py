"""The transaction interface over one LMDB transaction."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import lmdb

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.lmdb.environment import FLOOR_KEY, Environment
from threadd.daemon.storage.rows_pb2 import WalRecord
from threadd.daemon.storage.undo import UndoingWriter


class LmdbReader(Reader):
    def __init__(self, tables: Environment, txn: Any) -> None:
        self._tables = tables
        self._txn = txn
        self.now = time.time_ns()

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._txn.get(key)
        return value

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        return _scan(self._txn.cursor(), prefix, low, high, reverse)

    def log_head(self) -> int:
        cursor = self._txn.cursor(self._tables.log)
        return int.from_bytes(cursor.key()) if cursor.last() else self.log_floor()

    def log_floor(self) -> int:
        return int.from_bytes(self._txn.get(FLOOR_KEY, b"", db=self._tables.meta))

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        log, start = self._tables.log, keys.number(after + 1)
        if topic is None:
            pairs = _scan(self._txn.cursor(log), b"", start, None, False)
        else:
            positions = _scan(self._txn.cursor(self._tables.topics), topic, start, None, False)
            pairs = ((position, self._txn.get(position, db=log)) for position, _ in positions)
        return [_entry(position, value) for position, value in islice(pairs, limit)]


class LmdbWriter(LmdbReader, UndoingWriter):
    def __init__(self, tables: Environment, txn: Any, not_before: int) -> None:
        LmdbReader.__init__(self, tables, txn)
        UndoingWriter.__init__(self, not_before)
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

    def _ends_transaction(self, error: Exception) -> bool:
        return isinstance(error, lmdb.Error)

    def record(self, most_bytes: int) -> bytes | None:
        """All the changes as a record for the write-ahead log, or None if they are too large."""
        puts = self._puts
        if sum(map(len, puts.values())) > most_bytes:
            return None
        return WalRecord(
            keys=puts,
            values=puts.values(),
            deleted_keys=self._deleted,
            topics=[entry.topic for entry in self.logged],
            payloads=[entry.payload for entry in self.logged],
            trim_upto=self.trim_upto,
        ).SerializeToString()

    def replay(self, serialized: bytes) -> None:
        """Make the changes of a `record` again."""
        record = WalRecord.FromString(serialized)
        for key in record.deleted_keys:
            self._txn.delete(key)
        self._txn.cursor().putmulti(zip(record.keys, record.values, strict=True))
        for topic, payload in zip(record.topics, record.payloads, strict=True):
            self.log(topic, payload)
        self.trim_log(record.trim_upto)
        self.write_log()

    def write_log(self) -> None:
        """Trim the change log and add its new entries, as the last step before the commit."""
        txn, tables = self._txn, self._tables
        floor = self.log_floor() if self.trim_upto else 0
        if self.trim_upto > floor:
            for position, topic, _ in self.read_log(floor, self.trim_upto - floor):
                txn.delete(keys.number(position), db=tables.log)
                txn.delete(topic + keys.number(position), db=tables.topics)
            txn.put(FLOOR_KEY, keys.number(self.trim_upto), db=tables.meta)
        entries, by_topic = [], []
        for position, topic, payload in self.logged:
            key = position.to_bytes(8)
            entries.append((key, b"%c%b%b" % (len(topic), topic, payload)))
            if topic:
                by_topic.append((topic + key, b""))
        txn.cursor(tables.log).putmulti(entries, append=True)
        txn.cursor(tables.topics).putmulti(by_topic)


def _entry(position: bytes, value: bytes) -> LogEntry:
    split = 1 + value[0]
    return LogEntry(int.from_bytes(position), value[1:split], value[split:])


def _scan(
    cursor: Any, prefix: bytes, low: bytes, high: bytes | None, reverse: bool
) -> Iterator[tuple[bytes, bytes]]:
    start = prefix + low
    stop = keys.past(prefix) if high is None else prefix + high
    cut = len(prefix)
    if reverse:
        if cursor.prev() if stop and cursor.set_range(stop) else cursor.last():
            while (key := cursor.key()) >= start:
                yield key[cut:], cursor.value()
                if not cursor.prev():
                    return
    elif cursor.set_range(start):
        # The cursor gives keys alone, so that a huge value just past the range is not copied.
        for key in cursor.iternext(values=False):
            if stop is not None and key >= stop:
                return
            yield key[cut:], cursor.value()
