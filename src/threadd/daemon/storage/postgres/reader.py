"""The reading half of the transaction interface, over a FetchCache."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Self

from threadd.common.limits import MIB
from threadd.daemon.storage import fibers, keys
from threadd.daemon.storage.engine import LogEntry, Reader, T
from threadd.daemon.storage.postgres.cache import FetchCache, Statement
from threadd.daemon.storage.postgres.connections import BigintArray, ByteaArray

# This sorts after every key, since each begins with a letter.
_END = b"\xff"
_FIRST_PAGE_ROWS, _PAGE_ROWS = 16, 1024
_FIRST_AHEAD, _MOST_AHEAD, _AHEAD_BYTES = 24, 256, 16 * MIB

_RANGES, _SPANS = (ByteaArray, ByteaArray, BigintArray), (BigintArray, BigintArray)
_FORWARD = Statement("select * from threadd.scan($1, $2, $3)", _RANGES)
_BACKWARD = Statement("select * from threadd.scan_back($1, $2, $3)", _RANGES)
_LOG = Statement("select * from threadd.read_log($1, $2)", _SPANS)
_TOPIC = Statement("select * from threadd.read_topic($1, $2, $3)", (*_SPANS, ByteaArray))
_ENDS = Statement("select * from threadd.read_ends($1)", (BigintArray,))
_UNPLACED = Statement("select * from threadd.count_unplaced($1)", (ByteaArray,))
_LAST_POSITION = 2**63 - 2

# Gives the position of a topic's nth entry after a position, or the log's head for no topic.
Locate = Callable[[bytes, int, int], int]


class PostgresReader(Reader):
    def __init__(self, cache: FetchCache, locate: Locate | None = None) -> None:
        self._cache, self._locate = cache, locate
        self._delay = 0

    @property
    def now(self) -> int:
        """The database's time. It usually arrives with the first keys, and is fetched if not."""
        return self._cache.now() + self._delay

    @now.setter
    def now(self, time: int) -> None:
        self._delay = time - self._cache.now()

    def get(self, key: bytes) -> bytes | None:
        return self._cache.pair(key)[1]

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        cut = len(prefix)
        rows = self._rows(prefix, *bounds(prefix, low, high), reverse)
        return ((key[cut:], value) for key, _, value in rows)

    def prefetch(self, items: Iterable[T], look: Callable[[Self, T], object]) -> Iterator[T]:
        rest, count = iter(items), _FIRST_AHEAD
        yield from islice(rest, 1)
        while some := list(islice(rest, count)):
            enough = self._cache.fetched_bytes + _AHEAD_BYTES
            paused = [fibers.Fiber(partial(look, self._scratch(), item)) for item in some]
            try:
                while (paused := fibers.advance(paused)) and self._cache.fetched_bytes < enough:
                    self._cache.wait()
            finally:
                fibers.abandon(paused)
            yield from some
            count = min(4 * count, _MOST_AHEAD)

    def pace(self) -> None:
        self._cache.pace()

    def log_head(self) -> int:
        return int(self._cache.ask(_ENDS, 0)[0][1])

    def log_floor(self) -> int:
        return int(self._cache.ask(_ENDS, 0)[0][0])

    def log_end(self, topic: bytes | None = None) -> int:
        [(head, unplaced)] = self._cache.ask(_UNPLACED, topic or b"")
        return self._locate(topic or b"", head, unplaced) if unplaced and self._locate else head

    def log_reaches(self, position: int) -> bool:
        [(floor, _, known)] = self._cache.ask(_ENDS, min(position, _LAST_POSITION))
        return bool(known or position == floor)

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]:
        page = (max(0, min(after, _LAST_POSITION)), limit)
        rows = (
            self._cache.ask(_LOG, *page) if topic is None else self._cache.ask(_TOPIC, *page, topic)
        )
        return [LogEntry(*row) for row in rows]

    def _scratch(self) -> Self:
        return self

    def _rows(
        self, prefix: bytes, start: bytes, stop: bytes, reverse: bool
    ) -> Iterator[tuple[Any, ...]]:
        """Each stored key in the range, with its stamp and value."""
        cache = self._cache
        if (rows := cache.complete_scans.get(prefix)) is not None:
            yield from (row for row in (rows[::-1] if reverse else rows) if start <= row[0] < stop)
            return
        is_all = start == prefix and stop == bounds(prefix)[1]
        # A bounded range of turns is usually read to its end, while most other scans want one row.
        is_span = prefix.startswith(keys.TURN) and stop.startswith(prefix)
        most = _PAGE_ROWS if is_span else _FIRST_PAGE_ROWS
        while start < stop:
            page = cache.ask(_BACKWARD if reverse else _FORWARD, start, stop, most)
            rows = [row for row in page if row[2] is not None]
            cache.fetched_bytes += sum(len(row[2]) for row in rows)
            is_last = len(rows) == len(page) < most
            if is_all and is_last:
                cache.complete_scans[prefix] = rows[::-1] if reverse else rows
            yield from rows
            if is_last:
                return
            start, stop = (start, rows[-1][0]) if reverse else (keys.after(rows[-1][0]), stop)
            is_all, most = False, min(8 * most, _PAGE_ROWS)


def bounds(prefix: bytes, low: bytes = b"", high: bytes | None = None) -> tuple[bytes, bytes]:
    return prefix + low, (keys.past(prefix) or _END) if high is None else prefix + high
