"""LMDB behind a write-ahead log, so that a commit costs one sync and not LMDB's two.

One write transaction stays open, and both reads and writes use it. A group of writes is durable
once its record is in the log. A checkpoint commits the transaction, which empties the log. If LMDB
drops the transaction, through an error or a crash, the log's records are replayed into a new one.
"""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import lmdb

from threadd.common import atomic
from threadd.common.errors import Error, Reason, Unavailable, failure
from threadd.common.limits import MIB
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.lmdb.environment import (
    DATA_FILE,
    FORMAT_KEY,
    GENERATION_KEY,
    ID_KEY,
    open_environment,
)
from threadd.daemon.storage.lmdb.transaction import LmdbReader, LmdbWriter
from threadd.daemon.storage.lmdb.wal import DISCARD_FILE, SyncFailed, WriteAheadLog

log = logging.getLogger(__name__)

# A larger group goes straight to LMDB, so that its bytes are not written twice.
_LARGEST_RECORD = MIB
# With less free space the log is not used, since a checkpoint might then find no room.
_LOW_DISK_BYTES = 64 * MIB


class Database:
    """After a method raises `lmdb.Error`, the caller must call `abort`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.tables = open_environment(directory)
        self.id = self.tables.id
        self._wal = WriteAheadLog(directory)
        self._txn: Any = None
        self._clock = 0
        try:
            self._recover()
        except BaseException:
            self.abandon()
            raise

    @property
    def needs_checkpoint(self) -> bool:
        return bool(self._wal.records)

    def pending(self) -> tuple[bytes, list[bytes]]:
        """The log's generation, and its records. LMDB's file does not have them yet."""
        return self._wal.generation, self._wal.records.copy()

    def reader(self) -> LmdbReader:
        return LmdbReader(self.tables, self._txn or self._begin())

    def writer(self) -> LmdbWriter:
        """The caller must `commit` or `abort` before any other code uses the database."""
        return LmdbWriter(self.tables, self._txn or self._begin(), self._clock)

    def commit(self, writer: LmdbWriter) -> None:
        """Make the writer's changes durable."""
        self._clock = writer.now
        writer.write_log()
        crash_point("before_commit")
        record = writer.record(_LARGEST_RECORD)
        try:
            if record is not None and self._wal.has_room(len(record)):
                self._wal.append(record)
            else:
                self.checkpoint()
        except OSError:
            self.checkpoint()
        except SyncFailed as cause:
            try:
                self.checkpoint()
            except lmdb.Error:
                raise Unavailable(f"the store's disk failed to sync a write: {cause}") from None
        crash_point("after_commit")

    def checkpoint(self, *, is_last: bool = False) -> None:
        """Commit to LMDB. This also upgrades a store of format 1, in the same atomic step."""
        txn = self._txn or self._begin()
        generation = os.urandom(8) if not is_last and self._can_log() else b""
        self._wal.suspend()
        self._txn = None
        with txn:
            txn.put(FORMAT_KEY, b"%d" % FORMAT_VERSION, db=self.tables.meta)
            txn.put(ID_KEY, self.id, db=self.tables.meta)
            txn.put(GENERATION_KEY, generation, db=self.tables.meta)
            crash_point("before_checkpoint")
        crash_point("after_checkpoint")
        self._wal.restart(generation)

    def try_checkpoint(self, *, is_last: bool = False) -> bool:
        """A failure loses nothing: reads go on, and each write tries the checkpoint again."""
        while True:
            try:
                self.checkpoint(is_last=is_last)
            except lmdb.Error as error:
                if not self.abort(error):
                    log.warning("a checkpoint failed: %s", self.explain(error))
                    return False
            else:
                return True

    def abort(self, error: Exception | None = None) -> bool:
        """Drop what is not durable. Return whether `error` was a full map, which has now grown."""
        txn, self._txn = self._txn, None
        if txn is not None:
            txn.abort()
        if isinstance(error, lmdb.MapFullError):
            with suppress(lmdb.Error):
                self.tables.env.set_mapsize(2 * self.tables.env.info()["map_size"])
                return True
        return False

    def close(self) -> None:
        """Leave everything in LMDB's file if that can be done, and else in the log."""
        if self.try_checkpoint(is_last=True):
            self._wal.remove()
        self.abandon()

    def abandon(self) -> None:
        """Close the files as they are."""
        self.abort()
        self._wal.close()
        self.tables.env.close()

    def explain(self, error: lmdb.Error) -> Error:
        if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError):
            return failure(Reason.DAMAGED, f"the store is damaged ({error}); restore a backup")
        # LMDB reports a write that the disk cut short as an I/O error.
        if (
            isinstance(error, lmdb.DiskError | lmdb.MapFullError)
            or any(os.strerror(code) in str(error) for code in disk.NO_ROOM)
            or self._is_disk_low()
            or not disk.can_grow(self._directory / DATA_FILE)
        ):
            return disk.disk_full()
        return Error(f"the store failed: {error}")

    def _recover(self) -> None:
        discard = self._directory / DISCARD_FILE
        is_discarding = discard.exists()
        if not self.tables.generation:
            self._wal.remove()  # It may hold deleted content, left by a crash during a compaction.
        elif problem := self._wal.load(self.tables.generation):
            if not is_discarding:
                raise self._wal.damaged(problem)
            log.warning("the write-ahead log %s; starting without its lost writes", problem)
        # The lost positions of the change log will be used again. A new id expires all cursors.
        # The log may look sound by now, if an earlier start refilled it and then crashed.
        if is_discarding and self.tables.generation:
            self.id = os.urandom(8)
        if self.try_checkpoint() and is_discarding:
            discard.unlink(missing_ok=True)
            atomic.sync(self._directory)  # If it came back, it would hide the next damage.

    def _begin(self) -> Any:
        self._txn = txn = self.tables.env.begin(self.tables.data, write=True)
        # A checkpoint that reported an error may still have happened.
        if txn.get(GENERATION_KEY, db=self.tables.meta) == self._wal.generation:
            for record in self._wal.records:
                LmdbWriter(self.tables, txn, 0).replay(record)
        return txn

    def _can_log(self) -> bool:
        with suppress(OSError):
            if not self._is_disk_low():
                self._wal.allocate()
                return True
        return False

    def _is_disk_low(self) -> bool:
        return shutil.disk_usage(self._directory).free < _LOW_DISK_BYTES
