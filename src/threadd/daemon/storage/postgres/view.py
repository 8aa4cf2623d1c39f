"""What some transactions have fetched from the database, and what they wait for."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from threadd.common.limits import MIB
from threadd.daemon.storage.postgres import fibers
from threadd.daemon.storage.postgres.connections import Connection, Numbers, Rows, Strings

# A thread's id brings its row along. Past 16 MiB, values are left out, to be asked for again.
_PAIRS = f"""
    with asked as (select * from threadd.pairs where key = any ($1))
    select key, stamp, case when sum(octet_length(value)) over (rows unbounded preceding)
        - octet_length(value) < {16 * MIB} then value end
    from (
        select * from asked
        union all
        select thread.* from asked join threadd.pairs as thread on thread.key = 'T' || asked.value
        where substring(asked.key for 1) = 'I'
    ) as found
    union all
    select null, (extract(epoch from clock_timestamp()) * 1e9)::bigint, null
"""


class Statement(NamedTuple):
    """Answers many questions at once: it takes them as columns, and its rows lead with whose."""

    text: str
    columns: tuple[type[Strings] | type[Numbers], ...]


class Fetch(NamedTuple):
    statement: str
    values: Sequence[Any]
    take: Callable[[Rows], None]


class View:
    def __init__(self) -> None:
        # Each key's stamp and value; for an absent one, 0 and None.
        self.pairs: dict[bytes, tuple[int, bytes | None]] = {}
        # The prefixes under which all rows are known.
        self.whole: dict[bytes, Rows] = {}
        # The database's time at the first fetch of pairs.
        self.clock = 0
        self.fetched_bytes = 0
        self.wanted_keys: set[bytes] = set()
        self._wants_clock = False
        self._questions: defaultdict[Statement, set[tuple[Any, ...]]] = defaultdict(set)
        self._answers: dict[tuple[Statement, tuple[Any, ...]], Rows] = {}

    def pair(self, key: bytes) -> tuple[int, bytes | None]:
        while (found := self.pairs.get(key)) is None:
            self.wanted_keys.add(key)
            self.wait()
        return found

    def now(self) -> int:
        while not self.clock:
            self._wants_clock = True
            self.wait()
        return self.clock

    def ask(self, statement: Statement, *question: Any) -> Rows:
        while (rows := self._answers.get((statement, question))) is None:
            self._questions[statement].add(question)
            self.wait()
        return rows

    def wait(self) -> None:
        fibers.pause()

    def forget(self) -> None:
        """Only a snapshot may, since it gives the same answers again."""
        self.pairs.clear()
        self.whole.clear()
        self._answers.clear()

    def fetches(self) -> Iterator[Fetch]:
        """The statements that answer all who wait."""
        if self.wanted_keys or self._wants_clock:
            wanted, self.wanted_keys, self._wants_clock = Strings(self.wanted_keys), set(), False
            yield Fetch(_PAIRS, [wanted], partial(self._take_pairs, wanted))
        while self._questions:
            statement, asked = self._questions.popitem()
            questions = list(asked)
            columns = zip(statement.columns, zip(*questions, strict=True), strict=True)
            values = [kind(column) for kind, column in columns]
            yield Fetch(statement.text, values, partial(self._take_answers, statement, questions))

    async def fetch(self, connection: Connection) -> bool:
        """False if nothing was wanted."""
        fetches = list(self.fetches())
        for statement, values, take in fetches:
            take(await connection.query(statement, *values))
        return bool(fetches)

    def _take_pairs(self, wanted: list[bytes], rows: Rows) -> None:
        absent = set(wanted)
        for key, stamp, value in rows:
            absent.discard(key)
            if key is None:
                self.clock = self.clock or stamp
            elif value is not None:
                # Never replaced: outside a snapshot, the first stamp is the one to be checked.
                self.pairs.setdefault(key, (stamp, value))
                self.fetched_bytes += len(value)
        for key in absent:
            self.pairs.setdefault(key, (0, None))

    def _take_answers(
        self, statement: Statement, questions: list[tuple[Any, ...]], rows: Rows
    ) -> None:
        answers: list[Rows] = [[] for _ in questions]
        for row in rows:
            answers[row[0] - 1].append(row[1:])
        for question, answer in zip(questions, answers, strict=True):
            self._answers[statement, question] = answer
