"""Savepoints for the engines that write in place, which are LMDB and memory."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry, T, Writer
from threadd.daemon.storage.lane import BULK_BYTES, Guard, Postponed

# About what a change costs in a commit, besides its value.
_CHANGE_BYTES = 256


class UndoingWriter(Writer):
    """Keeps an undo log, which costs less than LMDB's nested transactions."""

    def __init__(self, clock: Clock, guard: Guard) -> None:
        self._clock, self._guard = clock, guard
        # The topics and payloads to add to the change log, and the position up to which to trim it.
        self.logged: list[tuple[bytes, bytes]] = []
        self.trim_upto = 0
        self._undo: list[tuple[bytes, bytes | None]] = []
        self._bytes_put = 0

    @abstractmethod
    def _swap(self, key: bytes, value: bytes | None) -> bytes | None:
        """Store the value, or for None delete the key, and return the value that it had."""

    @property
    def changed(self) -> bool:
        return bool(self._undo or self.logged or self.trim_upto)

    @property
    def bulk(self) -> int:
        """How much a commit has to write, roughly. Values that were undone count too."""
        return self._bytes_put + _CHANGE_BYTES * len(self._undo)

    def written_keys(self) -> Iterator[bytes]:
        return (key for key, _ in self._undo)

    def put(self, key: bytes, value: bytes) -> None:
        self._guard.write(key)
        self._bytes_put += len(value)
        if self._bytes_put > BULK_BYTES:
            self._guard.grow_bulky()
        self._undo.append((key, self._swap(key, value)))

    def delete(self, key: bytes) -> None:
        self._guard.write(key)
        if (old := self._swap(key, None)) is not None:
            self._undo.append((key, old))

    def log(self, topic: bytes, payload: bytes) -> None:
        self.logged.append((topic, payload))

    def trim_log(self, upto: int) -> None:
        self.trim_upto = max(self.trim_upto, upto)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        mark = self._mark()
        try:
            yield
        except Exception as error:
            self._roll_back(mark, error)
            raise

    def attempt(self, work: Callable[[Writer], T]) -> T:
        """Run `work` under a savepoint, without the cost of a context manager."""
        self._guard.start()
        mark = self._mark()
        try:
            return work(self)
        except (Exception, Postponed) as error:
            self._roll_back(mark, error)
            raise

    def entries_after(self, head: int) -> list[LogEntry]:
        """Positions are chosen at the commit, since others may commit while a long write runs."""
        return [LogEntry(at, *entry) for at, entry in enumerate(self.logged, head + 1)]

    def _mark(self) -> tuple[int, int, int]:
        self.now = self._clock.now()
        return len(self._undo), len(self.logged), self.trim_upto

    def _roll_back(self, mark: tuple[int, int, int], cause: BaseException) -> None:
        if not self._ends_transaction(cause):
            written, logged, self.trim_upto = mark
            while len(self._undo) > written:
                self._guard.rest()
                self._swap(*self._undo.pop())
            del self.logged[logged:]

    def _ends_transaction(self, error: BaseException) -> bool:
        """Whether the engine has dropped the whole transaction, so that nothing can be undone."""
        return False
