"""A write's transaction: it buffers its changes, and records its reads for the commit to check."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Self

from threadd.daemon.storage import keys
from threadd.daemon.storage.postgres.cache import FetchCache
from threadd.daemon.storage.postgres.reader import PostgresReader, bounds


@dataclass(slots=True)
class Range:
    """The part of a scan that was looked at, and the keys and stamps that were stored there."""

    prefix: bytes
    start: bytes
    stop: bytes
    found: list[tuple[bytes, int]] = field(default_factory=list)


class Changes:
    """What one write, or a group of them, read and wants written."""

    def __init__(self) -> None:
        self.stamps: dict[bytes, int] = {}
        self.ranges: list[Range] = []
        # A value of None deletes the key.
        self.values: dict[bytes, bytes | None] = {}
        self.logged: list[tuple[bytes, bytes]] = []
        self.trim_upto = 0
        # The keys of `values` in order, made when the first scan needs it.
        self._order: list[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.logged or self.trim_upto)

    def set(self, key: bytes, value: bytes | None) -> None:
        if self._order is not None and key not in self.values:
            insort(self._order, key)
        self.values[key] = value

    def unset(self, key: bytes) -> None:
        del self.values[key]
        if self._order is not None:
            del self._order[bisect_left(self._order, key)]

    def between(self, start: bytes, stop: bytes) -> list[bytes]:
        if self._order is None:
            self._order = sorted(self.values)
        return self._order[bisect_left(self._order, start) : bisect_left(self._order, stop)]

    def conflict_with(self, later: "Changes") -> bool:
        """Whether `later`, which ran without these changes, would have seen one."""
        return not self.values.keys().isdisjoint(later.stamps) or any(
            self.between(seen.start, seen.stop) for seen in later.ranges
        )

    def extend(self, later: "Changes") -> None:
        self.stamps |= later.stamps
        self.ranges += later.ranges
        self.logged += later.logged
        self.trim_upto = max(self.trim_upto, later.trim_upto)
        if self._order is None:
            self.values |= later.values
        else:
            for key, value in later.values.items():
                self.set(key, value)

    def newest_stamp(self) -> int:
        scanned = (stamp for seen in self.ranges for _, stamp in seen.found)
        return max([0, *self.stamps.values(), *scanned])


class PostgresWriter(PostgresReader):
    def __init__(self, cache: FetchCache, changes: Changes, delay: int) -> None:
        """`now` starts `delay` nanoseconds after the cache's clock."""
        super().__init__(cache)
        self.changes = changes
        self._delay = delay
        self._undo: list[tuple[bytes, bool, bytes | None]] = []

    def get(self, key: bytes) -> bytes | None:
        changes = self.changes
        if key in changes.values:
            return changes.values[key]
        changes.stamps[key], value = self._cache.pair(key)
        return value

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        start, stop = bounds(prefix, low, high)
        if stop == keys.after(start):
            # The range is a single key, so a get serves it without locking the key's neighbours.
            if (value := self.get(start)) is not None:
                yield low, value
        elif start < stop:
            values, own = self.changes.values, self.changes.between(start, stop)
            stored = (p for p in self._fetch(prefix, start, stop, reverse) if p[0] not in values)
            written = ((key, values[key]) for key in (own[::-1] if reverse else own))
            for key, value in heapq.merge(stored, written, key=itemgetter(0), reverse=reverse):
                if value is not None:
                    yield key[len(prefix) :], value

    def put(self, key: bytes, value: bytes) -> None:
        self._set(key, value)

    def delete(self, key: bytes) -> None:
        self._set(key, None)

    def log(self, topic: bytes, payload: bytes) -> None:
        self.changes.logged.append((topic, payload))

    def trim_log(self, upto: int) -> None:
        self.changes.trim_upto = max(self.changes.trim_upto, upto)

    def savepoint(self) -> AbstractContextManager[None]:
        self.now += 1
        return self.undoing()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        changes = self.changes
        undone, logged, trim_upto = len(self._undo), len(changes.logged), changes.trim_upto
        try:
            yield
        except Exception:
            while len(self._undo) > undone:
                key, was_set, old = self._undo.pop()
                if was_set:
                    changes.set(key, old)
                else:
                    changes.unset(key)
            del changes.logged[logged:]
            changes.trim_upto = trim_upto
            raise

    def _scratch(self) -> Self:
        return type(self)(self._cache, Changes(), self._delay)

    def _set(self, key: bytes, value: bytes | None) -> None:
        self.pace()
        values = self.changes.values
        self._undo.append((key, key in values, values.get(key)))
        self.changes.set(key, value)

    def _fetch(
        self, prefix: bytes, start: bytes, stop: bytes, reverse: bool
    ) -> Iterator[tuple[bytes, bytes | None]]:
        edge = stop if reverse else start
        seen = Range(prefix, edge, edge)
        self.changes.ranges.append(seen)
        for key, stamp, value in self._rows(prefix, start, stop, reverse):
            seen.found.append((key, stamp))
            seen.start, seen.stop = (key, stop) if reverse else (start, keys.after(key))
            yield key, value
        seen.start, seen.stop = start, stop
