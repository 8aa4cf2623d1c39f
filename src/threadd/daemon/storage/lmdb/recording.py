"""A writer that keeps its changes, so that they can be made again from the write-ahead log."""

from abc import abstractmethod
from collections.abc import Iterator

import lmdb

from threadd.common.limits import MIB
from threadd.daemon.storage import keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.lane import Guard
from threadd.daemon.storage.rows_pb2 import WalRecord
from threadd.daemon.storage.undo import UndoingWriter

# After one of these a transaction is dropped whole. An undo needs memory, so it could stop midway.
FAILURES = (lmdb.Error, MemoryError)

# About what a change adds to a record besides its value.
_CHANGE_BYTES = 48
_PIECE_BYTES = MIB // 4


class RecordingWriter(UndoingWriter):
    def __init__(self, clock: Clock, guard: Guard) -> None:
        super().__init__(clock, guard)
        # A key may be in both, since a replay deletes before it puts.
        self._puts: dict[bytes, bytes] = {}
        self._deleted: list[bytes] = []

    @abstractmethod
    def write_log(self) -> list[LogEntry]:
        """Trim the change log and add its new entries, as the last step before the commit."""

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

    def record_size(self) -> int:
        """The size that the `record` would have, roughly."""
        return sum(map(len, self._puts.values())) + _CHANGE_BYTES * len(self._undo)

    def record(self) -> bytes:
        """All the changes as a record for the write-ahead log."""
        return self._with_log(self._puts, self._deleted)

    def log_record(self) -> bytes:
        """A record of the changes to the change log alone."""
        return self._with_log({}, [])

    def data_records(self) -> Iterator[bytes]:
        """The other changes, as records that are each quick to make."""
        step = _PIECE_BYTES // _CHANGE_BYTES
        for start in range(0, len(self._deleted), step):
            yield WalRecord(deleted_keys=self._deleted[start : start + step]).SerializeToString()
        piece, size = {}, 0
        for key, value in self._puts.items():
            piece[key], size = value, size + _CHANGE_BYTES + len(value)
            if size > _PIECE_BYTES:
                yield WalRecord(keys=piece, values=piece.values()).SerializeToString()
                piece, size = {}, 0
        yield WalRecord(keys=piece, values=piece.values()).SerializeToString()

    def _ends_transaction(self, error: BaseException) -> bool:
        return isinstance(error, FAILURES)

    def _with_log(self, puts: dict[bytes, bytes], deleted: list[bytes]) -> bytes:
        return WalRecord(
            time=self.now,
            keys=puts,
            values=puts.values(),
            deleted_keys=deleted,
            topics=[topic for topic, _ in self.logged],
            payloads=[payload for _, payload in self.logged],
            trim_upto=self.trim_upto,
        ).SerializeToString()


def _size(key: bytes, value: bytes | None) -> int:
    return 0 if value is None else len(key) + len(value)
