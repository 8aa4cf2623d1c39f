"""The rows that a group of transactions has fetched, and the requests that it is waiting for.

A transaction that needs something missing notes the request and pauses (see `fibers.py`). `fetch`
then answers all the noted requests with a few statements.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from threadd.daemon.storage import fibers
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.postgres.connections import BigintArray, ByteaArray, Connection, Rows

_PAIRS = "select * from threadd.get($1)"


class Statement(NamedTuple):
    """A call of one of the functions in functions.sql that answer many requests at once."""

    text: str
    columns: tuple[type[ByteaArray] | type[BigintArray], ...]


class Fetch(NamedTuple):
    statement: str
    values: Sequence[Any]
    take: Callable[[Rows], None]


class FetchCache:
    def __init__(self, clock: Clock) -> None:
        # Each key's stamp (the time of its last write) and value. An absent key has 0 and None.
        self.pairs: dict[bytes, tuple[int, bytes | None]] = {}
        # The prefixes under which all rows are known.
        self.complete_scans: dict[bytes, Rows] = {}
        # The store's time at the first fetch of pairs. It follows the database's.
        self.clock = 0
        self.fetched_bytes = 0
        self.wanted_keys: set[bytes] = set()
        self._steady_clock, self._wants_clock = clock, False
        self._pacer, self._wants_rest = fibers.Pacer(), False
        self._requests: defaultdict[Statement, set[tuple[Any, ...]]] = defaultdict(set)
        self._answers: dict[tuple[Statement, tuple[Any, ...]], Rows] = {}

    def pair(self, key: bytes) -> tuple[int, bytes | None]:
        self.pace()
        while (found := self.pairs.get(key)) is None:
            self.wanted_keys.add(key)
            self.wait()
        return found

    def now(self) -> int:
        while not self.clock:
            self._wants_clock = True
            self.wait()
        return self.clock

    def ask(self, statement: Statement, *request: Any) -> Rows:
        while (rows := self._answers.get((statement, request))) is None:
            self._requests[statement].add(request)
            self.wait()
        return rows

    def pace(self) -> None:
        if self._pacer.is_due():
            self._wants_rest = True
            self.wait()

    def wait(self) -> None:
        fibers.pause()

    def forget(self) -> None:
        """Empty the cache. This is safe only in a snapshot, which gives the same answers again."""
        self.pairs.clear()
        self.complete_scans.clear()
        self._answers.clear()

    def fetches(self) -> Iterator[Fetch]:
        """The statements that answer every waiting request."""
        if self.wanted_keys or self._wants_clock:
            wanted, self.wanted_keys, self._wants_clock = ByteaArray(self.wanted_keys), set(), False
            yield Fetch(_PAIRS, [wanted], partial(self._take_pairs, wanted))
        while self._requests:
            statement, asked = self._requests.popitem()
            requests = list(asked)
            columns = zip(statement.columns, zip(*requests, strict=True), strict=True)
            values = [kind(column) for kind, column in columns]
            yield Fetch(statement.text, values, partial(self._take_answers, statement, requests))

    async def fetch(self, connection: Connection) -> bool:
        """Answer the waiting requests, and return whether there were any."""
        fetches, rests, self._wants_rest = list(self.fetches()), self._wants_rest, False
        if rests and not fetches:
            await self._pacer.rest()
        for statement, values, take in fetches:
            take(await connection.query(statement, *values))
        self._pacer.restart()
        return bool(fetches) or rests

    def _take_pairs(self, wanted: list[bytes], rows: Rows) -> None:
        absent = set(wanted)
        for key, stamp, value in rows:
            absent.discard(key)
            if key is None:
                self.clock = self.clock or self._steady_clock.follow(stamp)
            elif value is not None:
                # A cached pair is never replaced, because the commit must check the first stamp.
                self.pairs.setdefault(key, (stamp, value))
                self.fetched_bytes += len(value)
        for key in absent:
            self.pairs.setdefault(key, (0, None))

    def _take_answers(
        self, statement: Statement, requests: list[tuple[Any, ...]], rows: Rows
    ) -> None:
        answers: list[Rows] = [[] for _ in requests]
        for row in rows:
            answers[row[0] - 1].append(row[1:])
        for request, answer in zip(requests, answers, strict=True):
            self._answers[statement, request] = answer
