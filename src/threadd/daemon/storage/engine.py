"""What the rules ask of an engine: ordered key-value transactions, a change log, and blobs."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, Self, TypeVar

# Rises with any change to stored data that an older release would misread. Format 2 has the
# write-ahead log, which a release that knows only format 1 would ignore.
FORMAT_VERSION = 2

P = ParamSpec("P")
T = TypeVar("T")
# A key and its value.
Pair = tuple[bytes, bytes]


class LogEntry(NamedTuple):
    position: int
    # The uid of the thread that the entry is about, or empty. The log can be read by topic.
    topic: bytes
    payload: bytes


class Reader(Protocol):
    """One consistent view of the store. It is valid only inside the function it was given to."""

    now: int
    """Nanoseconds since 1970, by the store's clock."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(
        self, prefix: bytes, low: bytes = b"", high: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Each key under `prefix`, less the prefix, and its value, for `low <= rest < high`.

        Finish with the iterator before writing under the same prefix.
        """

    def prefetch(self, items: Iterable[T], look: Callable[[Self, T], object]) -> Iterable[T]:
        """Yield the items, and fetch in advance the rows that `look` reads for each.

        This spares a loop one round trip an item on PostgreSQL, which calls `look` on the next few
        items side by side, in transactions that it throws away. Other engines do nothing.
        """
        return items

    def pace(self) -> None:
        """Call this at each step of a long loop that does not touch the store.

        An engine may let other calls run here, as it may at any `get`, `scan`, `put` or `delete`.
        """
        return

    def log_head(self) -> int:
        """The position of the newest entry that was ever logged, or 0. Positions may have gaps."""

    def log_end(self, topic: bytes | None = None) -> int:
        """The position from which to follow the log after reading this view.

        The entries up to it are of changes that the view shows. The topic's later entries are not.
        It may be past the head, since an engine may choose positions after the commit.
        """
        return self.log_head()

    def log_reaches(self, position: int) -> bool:
        """Whether the log can be followed from a position that it once gave out."""
        return self.log_floor() <= position <= self.log_head()

    def log_floor(self) -> int:
        """The log holds every entry after this position."""

    def read_log(self, after: int, limit: int, topic: bytes | None = None) -> list[LogEntry]: ...

    def lock_only_keys(self) -> None:
        """From here on, let others add to the log, and change the ranges that this read scans.

        Otherwise a long read keeps all those writes waiting. Keys that it gets stay as they are.
        """
        return


class Writer(Reader, Protocol):
    """A serializable transaction. `now` differs for each savepoint, and only rises."""

    def put(self, key: bytes, value: bytes) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def log(self, topic: bytes, payload: bytes) -> None:
        """Add to the change log. The engine chooses the position."""

    def trim_log(self, upto: int) -> None:
        """Forget the entries up to and including this position."""

    def savepoint(self) -> AbstractContextManager[None]:
        """Undo what the block did if it raises."""


# A snapshot is pickled and called in another process, where it opens one long-lived view.
Snapshot = Callable[[], AbstractContextManager[Reader]]
# Long work reports how much is done, and the total, which is 0 if it is unknown.
Progress = Callable[[int, int], None]


class Blobs(Protocol):
    """The bytes of artifacts, by SHA-256."""

    spool: Path
    """The directory in which uploads wait."""

    async def keep(self, sha256: bytes, upload: Path) -> None:
        """Store the file's content durably. The file may be moved."""

    def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        """The content in pieces. Raises DAMAGED if it is missing or fails its checksum."""

    async def discard(self, sha256: bytes) -> None: ...

    async def older_than(self, seconds: float) -> list[bytes]:
        """The blobs that were stored at least this long ago."""


class Engine(Protocol):
    """Runs transactions. It may rerun one, so none may have an effect outside the store."""

    id: bytes
    """Names this store's log: positions under another id mean nothing here."""

    blobs: Blobs

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work`. If it is long, it runs in slices, and only calls that need its keys wait."""

    def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """Run `work`, and return once its writes are durable. If it raises, it wrote nothing.

        A long write runs in slices, as a long read does. After `Unavailable`, the write may or may
        not have happened.
        """

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        """Run each as a `write` of its own, in order, and return what each returned or raised."""

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        """Have `on_commit` called on the event loop after each commit, with what it logged.

        In a fleet it may be told only of what the daemon follows, as fleet.py describes.
        """

    def snapshot(self) -> AbstractAsyncContextManager[Snapshot]:
        """A view with all earlier writes, for a worker process to read while writes go on."""

    async def compact(self, progress: Progress) -> None:
        """Give back unused space, and leave no trace of what is deleted, while writes go on.

        It never runs beside a snapshot or another compaction of the same daemon.
        """

    async def disk_bytes(self) -> int: ...

    async def close(self) -> None: ...


def first(pairs: Iterator[tuple[bytes, bytes]]) -> tuple[bytes, bytes] | None:
    return next(pairs, None)


def any_under(txn: Reader, prefix: bytes) -> bool:
    return first(txn.scan(prefix)) is not None


def delete_under(txn: Writer, prefix: bytes) -> None:
    for rest in [rest for rest, _ in txn.scan(prefix)]:
        txn.delete(prefix + rest)
