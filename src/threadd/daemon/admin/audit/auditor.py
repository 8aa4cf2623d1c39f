"""The state of an audit, and the methods with which checks report problems."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, quoted
from threadd.daemon.core import threads
from threadd.daemon.core.threads import damaged
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Progress, Reader

CORRUPT, MISSING, ORPHAN, INCONSISTENT = "corrupt", "missing", "orphan", "inconsistent"

# The tables whose rows are all derived from other tables, and their names in messages.
INDEXES = {
    keys.THREAD_ID: "the index of thread ids",
    keys.ORDER: "the sort orders",
    keys.TERM: "the index of fields",
    keys.FORK: "the index of forks",
    keys.TIMER: "the timers",
    keys.TURN_SUMMARY: "the index of summaries",
    keys.HOLD: "the holds on turns",
    keys.TURN_ID: "the index of turn ids",
    keys.TURN_ARTIFACT: "the index of artifacts in turns",
    keys.INBOX_ID: "the index of ids in inboxes",
    keys.ANNOTATION_TERM: "the index of annotations",
    keys.STATE_COUNT: "the counts of state nodes",
    keys.ARTIFACT_USE: "the uses of artifacts",
    keys.SHORT_CODE: "the index of short codes",
    keys.REFERENCE_NAME: "the index of artifact names",
    keys.BLOB_USE: "the uses of artifact files",
    keys.TOKEN_OWNER: "the index of confined tokens",
}
_NAMES = {
    keys.THREAD: "thread",
    keys.ANCESTOR: "the marker of a deleted thread",
    keys.REPLY: "a remembered reply",
    keys.ACCESS_TOKEN: "an access token",
    keys.MINTED_TOKEN: "a minted token",
    keys.SEGMENT: "a run of turns",
    keys.TURN: "turn",
    keys.INBOX: "a turn in the inbox",
    keys.WAITER: "a waiter for the lease",
    keys.ANNOTATIONS: "the annotations of turn",
    keys.STATE_MARK: "the state before turn",
    keys.STATE_NODE: "a node of thread state",
    keys.SHARED_STATE: "a key of shared state",
    keys.RECORD: "a record",
    keys.ARTIFACT: "an artifact",
    keys.REFERENCE: "a reference to an artifact",
}
_MOST_PROBLEMS = 1000
_MOST_THREADS = 10


@dataclass
class Findings:
    threads: int = 0
    turns: int = 0
    count: int = 0
    listed: list[v1.Problem] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return len(self.listed) >= _MOST_PROBLEMS

    def add(self, problem: v1.Problem) -> None:
        self.count += 1
        if not self.full:
            self.listed.append(problem)


# Checks one row, given its key without the table's prefix, and its value.
Check = Callable[["Audit", bytes, bytes], None]


class Audit:
    def __init__(self, txn: Reader, progress: Progress, suspect: Collection[bytes] = ()) -> None:
        self.txn = txn
        self.findings = Findings()
        self.rows: Counter[bytes] = Counter()
        # How many threads, marks and nodes point to each node of state.
        self.pointers: Counter[bytes] = Counter()
        # The key of the turn that was checked last, and its count of messages.
        self.last_turn = (b"", 0)
        # The uids of the threads whose rows are damaged. What points to them is not reported too.
        self.damaged: set[bytes] = set()
        self._progress = progress
        self._visited = 0
        self._key = b""
        self._accounted: Counter[bytes] = Counter()
        self._expected: dict[bytes, set[bytes]] = {table: set() for table in suspect}

    def visit(self, key: bytes, value: bytes, check: Check | None) -> None:
        table, rest = keys.split_table(key)
        self.rows[table] += 1
        if table not in INDEXES:
            with self.checking(key):
                if check is None:
                    self.report(ORPHAN, "it is in no known table")
                else:
                    check(self, rest, value)

    @contextmanager
    def checking(self, key: bytes) -> Iterator[None]:
        """Attribute the block's problems to this row, including exceptions caused by damage."""
        self._key = key
        self._visited += 1
        self._progress(self._visited, 0)
        try:
            yield
        except (Error, DecodeError, ValueError, LookupError, OverflowError) as error:
            self.report(CORRUPT, f"it, or a row that it names, cannot be read ({error})")

    def require(self, holds: object, problem: str, kind: str = INCONSISTENT) -> bool:
        if not holds:
            self.report(kind, problem)
        return bool(holds)

    def needs(self, key: bytes, what: str) -> bytes | None:
        """The value of a row that the current row refers to. A missing one is reported."""
        if (value := self.txn.get(key)) is None:
            self.report(MISSING, f"{what} is missing")
        return value

    def expect(self, key: bytes, value: bytes | None = b"") -> None:
        """Check that an index has this entry for the current row. None accepts any value."""
        table, actual = keys.table_of(key), self.txn.get(key)
        if actual is None:
            self.report(MISSING, f"its entry in {INDEXES[table]} is missing")
            return
        self._accounted[table] += 1
        if table in self._expected:
            self._expected[table].add(key)
        self.require(value in (None, actual), f"its entry in {INDEXES[table]} is wrong")

    def indexes_with_orphans(self) -> list[bytes]:
        return [table for table in INDEXES if self.rows[table] > self._accounted[table]]

    def report_orphans(self) -> None:
        for table, expected in self._expected.items():
            for rest, value in self.txn.scan(table):
                key = table + rest
                if key in expected or keys.indexed_thread(key, value) in self.damaged:
                    continue
                with self.checking(key):
                    if table == keys.THREAD_ID and self.txn.get(keys.thread(value)) is None:
                        advice = damaged.names(self.txn, value, key).advice()
                        self.report(ORPHAN, f"its thread is missing; {advice}")
                    else:
                        self.report(ORPHAN, "nothing accounts for it")

    def report_damaged_thread(self, uid: bytes) -> None:
        self.damaged.add(uid)
        problem = v1.Problem(kind=CORRUPT, key=self._key.hex())
        problem.message = "a thread that no index names: its row fails its checksum"
        if id_key := self.id_keys.get(uid):
            names = damaged.names(self.txn, uid, id_key)
            name, problem.namespace = names.id or names.fingerprint, names.namespace
            problem.thread_ids.append(name)
            problem.message = f"thread {quoted(name)}: its row fails its checksum; {names.advice()}"
        self.findings.add(problem)

    @cached_property
    def id_keys(self) -> dict[bytes, bytes]:
        return damaged.id_keys(self.txn, keys.THREAD_ID)

    def report(self, kind: str, text: str) -> None:
        table = keys.table_of(self._key)
        problem = v1.Problem(kind=kind, key=self._key.hex())
        if not self.findings.full:
            with suppress(Exception):  # The rows that lead to the threads may be damaged too.
                self._locate(problem)
        subject = (
            f"an entry in {INDEXES[table]}" if table in INDEXES else _NAMES.get(table, "a row")
        )
        names = ", ".join(map(quoted, problem.thread_ids))
        if problem.seq:
            subject += f" {problem.seq}"
        if names:
            subject += f" {names}" if table == keys.THREAD else f" of {names}"
        problem.message = f"{subject}: {text}"
        self.findings.add(problem)

    def _locate(self, problem: v1.Problem) -> None:
        table, rest = keys.split_table(self._key)
        if table == keys.THREAD:
            name_threads(self.txn, [rest], problem)
        elif table in (keys.INBOX, keys.WAITER):
            name_threads(self.txn, [keys.leading_id(rest)], problem)
        elif table == keys.ANNOTATIONS:
            uid, problem.seq = keys.parse_turn(rest)
            name_threads(self.txn, [uid], problem)
        elif table in (keys.RECORD, keys.REFERENCE) and (owner := keys.owning_thread(rest)):
            name_threads(self.txn, [owner], problem)
        elif table in (keys.SEGMENT, keys.TURN, keys.STATE_MARK):
            segment, problem.seq = keys.parse_turn(rest)
            holders = history.holders(self.txn, segment, problem.seq)
            name_threads(self.txn, (uid for uid, _ in holders), problem)


def name_threads(txn: Reader, uids: Iterable[bytes], problem: v1.Problem) -> None:
    for uid in dict.fromkeys(islice(uids, _MOST_THREADS)):
        if (thread := threads.if_sound(txn, uid)) is not None:
            problem.namespace = thread.namespace
            problem.thread_ids.append(thread.info.id)
