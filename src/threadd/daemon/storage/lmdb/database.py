"""LMDB behind a write-ahead log, so that a commit costs one sync and not LMDB's two.

One write transaction stays open, and both reads and writes use it. A group of writes is durable
once its record is in the log. A checkpoint commits the transaction, which empties the log. If LMDB
drops the transaction, through an error or a crash, the log's records are replayed into a new one.

During a bulk commit a worker has LMDB's one write transaction. Reads and writes then use an overlay
of the log's records on a read-only view.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import lmdb

from threadd.common import atomic
from threadd.common.errors import Error, Reason, Unavailable, failure
from threadd.common.limits import MIB
from threadd.daemon import heap
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk, keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import FORMAT_VERSION, LogEntry, Reader
from threadd.daemon.storage.lane import BULK_BYTES, UNGUARDED, Guard, Lane, Locks
from threadd.daemon.storage.lmdb import bulk
from threadd.daemon.storage.lmdb.environment import (
    BULK_KEY,
    DATA_FILE,
    FORMAT_KEY,
    GENERATION_KEY,
    ID_KEY,
    open_environment,
)
from threadd.daemon.storage.lmdb.overlay import Changes, Overlay, OverlayWriter
from threadd.daemon.storage.lmdb.recording import FAILURES, RecordingWriter
from threadd.daemon.storage.lmdb.reserve import Reserve
from threadd.daemon.storage.lmdb.transaction import LmdbReader, LmdbWriter
from threadd.daemon.storage.lmdb.wal import DISCARD_FILE, SyncFailed, WriteAheadLog
from threadd.daemon.workers import process

log = logging.getLogger(__name__)

# In the table `meta`, the store's time at the last checkpoint.
_CLOCK_KEY = b"clock"
# A larger group goes straight to LMDB, so that its bytes are not written twice.
_LARGEST_RECORD = MIB
# With less free space the log is not used, since a checkpoint might then find no room.
_LOW_DISK_BYTES = 64 * MIB


class _RunAgain(lmdb.Error):
    """LMDB's transaction was dropped, through no fault of the work that was using it."""

    def __init__(self) -> None:
        super().__init__("the transaction was dropped")


class Database:
    """After a method raises one of the FAILURES, the caller must call `abort`."""

    def __init__(self, directory: Path, lane: Lane) -> None:
        self._directory, self._lane = directory, lane
        self._reserve = Reserve(directory)
        self._clock = Clock()
        self._txn: Any = None
        # During a bulk commit, the read-only view and what the log's records change in it.
        self._overlay: tuple[Reader, Changes] | None = None
        self.is_open = False
        self.open()

    def open(self) -> None:
        self.tables = open_environment(self._directory)
        self.id = self.tables.id
        self._wal = WriteAheadLog(self._directory)
        self.is_open = True
        try:
            self._recover()
        except BaseException:
            self.abandon()
            raise

    def check_open(self) -> None:
        if not self.is_open:
            raise Unavailable("the daemon is stopping")

    @property
    def takes_writes(self) -> bool:
        """Beside a paused transaction a write needs the log, as there can be no checkpoint."""
        lane = self._lane
        return not lane.is_paused or (self._wal.takes_records and not lane.blocks_writes)

    @property
    def needs_checkpoint(self) -> bool:
        return bool(self._wal.records)

    def pending(self) -> tuple[bytes, list[bytes]]:
        """The log's generation, and its records. LMDB's file does not have them yet."""
        return self._wal.generation, self._wal.records.copy()

    def reader(self, guard: Guard = UNGUARDED) -> Reader:
        if self._overlay:
            view, changes = self._overlay
            view.now = self._clock.now()
            return Overlay(view, changes, guard)
        return LmdbReader(self.tables, self._txn or self._begin(), self._clock.now(), guard)

    def writer(self, guard: Guard = UNGUARDED) -> RecordingWriter:
        """The caller must `commit` or `abort` before any code without a guard uses the database."""
        if self._overlay:
            return OverlayWriter(*self._overlay, self._clock, guard)
        return LmdbWriter(self.tables, self._txn or self._begin(), self._clock, guard)

    def commit(self, writer: RecordingWriter, guard: Guard = UNGUARDED) -> list[LogEntry]:
        """Make the writer's changes durable, and return its entries in the change log."""
        if self._reserve.is_spent and writer.takes_room():
            self._reserve.fill()
            if self._reserve.is_spent:
                raise lmdb.DiskError("the reserve is spent")
        crash_point("before_commit")
        try:
            if isinstance(guard, Locks) and writer.bulk > BULK_BYTES and self._is_logging():
                logged = self._commit_in_bulk(writer, guard)
            else:
                logged = writer.write_log()
                self._make_durable(writer)
        except lmdb.Error as error:
            if self._lacked_room(error) and not writer.takes_room() and self._reserve.release():
                raise _RunAgain from error
            raise
        crash_point("after_commit")
        return logged

    @contextmanager
    def lending_reserve(self) -> Iterator[None]:
        """Let the block use the reserve's space, if a copy of the store may not fit otherwise."""
        size = (self._directory / DATA_FILE).stat().st_size
        is_needed = shutil.disk_usage(self._directory).free < min(size, _LOW_DISK_BYTES)
        with self._reserve.lent() if is_needed else nullcontext():
            yield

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
            txn.delete(BULK_KEY, db=self.tables.meta)
            txn.put(_CLOCK_KEY, keys.number(self._clock.now()), db=self.tables.meta)
            crash_point("before_checkpoint")
        crash_point("after_checkpoint")
        self._wal.restart(generation)
        self._reserve.fill()

    def try_checkpoint(self, *, is_last: bool = False) -> bool:
        """A failure loses nothing: reads go on, and each write tries the checkpoint again."""
        while True:
            try:
                self.checkpoint(is_last=is_last)
            except FAILURES as error:
                if not self.abort(error):
                    log.warning("a checkpoint failed: %s", self.explain(error))
                    return False
            else:
                return True

    def abort(self, error: Exception | None = None) -> bool:
        """Drop what is not durable. Return whether to rerun the work that raised `error`."""
        if self._overlay:
            view, _ = self._overlay
            self._overlay = view, self._changes_since(view)
        txn, self._txn = self._txn, None
        if txn is not None:
            txn.abort()
            self._lane.interrupt(_RunAgain())
        if isinstance(error, lmdb.MapFullError):
            with suppress(lmdb.Error):
                self.tables.env.set_mapsize(2 * self.tables.env.info()["map_size"])
                return True
        return isinstance(error, _RunAgain)

    def close(self) -> None:
        """Leave everything in LMDB's file if that can be done, and else in the log."""
        if self.try_checkpoint(is_last=True):
            self._wal.remove()
        self.abandon()

    def abandon(self) -> None:
        """Close the files as they are."""
        self.is_open = False
        self.abort()
        self._wal.close()
        self.tables.env.close()

    def explain(self, error: Exception) -> Error:
        if isinstance(error, MemoryError | lmdb.MemoryError):
            return heap.exhausted()
        if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError):
            return failure(Reason.DAMAGED, f"the store is damaged ({error}); restore a backup")
        return disk.disk_full() if self._lacked_room(error) else Error(f"the store failed: {error}")

    def _commit_in_bulk(self, writer: RecordingWriter, locks: Locks) -> list[LogEntry]:
        data_records, log_record = [], writer.log_record()
        heap.warm(writer.record_size(), locks.rest)
        for record in writer.data_records():
            data_records.append(record)
            locks.rest()
        with self._overlaid(locks):
            crash_point("before_bulk_commit")
            map_bytes = self.tables.env.info()["map_size"]
            job = self._directory, map_bytes, self.pending(), data_records, log_record
            try:
                locks.wait(process.run(lambda *_: None, bulk.commit, *job))
            except (Error, OSError, *FAILURES) as error:
                log.warning("a bulk commit failed, so the daemon commits by itself: %s", error)
            crash_point("after_bulk_commit")
            # The write may be durable by now, and must not fail then. A checkpoint replays again.
            with suppress(*FAILURES):
                self._begin(locks)
            logged = writer.entries_after(self.reader().log_head())
        if bulk.is_committed(self.tables):
            self.try_checkpoint()
            return logged
        for record in (*data_records, log_record):
            LmdbWriter(self.tables, self._txn or self._begin(), self._clock).replay(record)
        self.checkpoint()
        return logged

    @contextmanager
    def _overlaid(self, locks: Locks) -> Iterator[None]:
        """Give up the write transaction, with the unfinished work in it, and use an overlay."""
        with self.tables.env.begin(self.tables.data, buffers=True) as txn:
            view = LmdbReader(self.tables, txn, 0)
            self._overlay = view, self._changes_since(view, locks)
            self._txn.abort()
            self._txn = None
            try:
                yield
            finally:
                self._overlay = None
                # A later record would be replayed before the bulk commit's entries in the log.
                self._wal.suspend()

    def _changes_since(self, view: Reader, guard: Guard = UNGUARDED) -> Changes:
        changes = Changes(view)
        for record in self._wal.records:
            changes.replay(record)
            guard.rest()
        return changes

    def _make_durable(self, writer: RecordingWriter) -> None:
        is_alone = not self._lane.is_paused
        if is_alone and (not self._is_logging() or writer.record_size() > _LARGEST_RECORD):
            return self.checkpoint()
        record = writer.record()
        if is_alone and not self._wal.has_room(len(record)):
            return self.checkpoint()
        try:
            self._wal.append(record)
        except (OSError, SyncFailed) as cause:
            unsynced = Unavailable(f"the store's disk failed to sync a write: {cause}")
            if self._overlay:
                raise unsynced from None
            try:
                if not is_alone:  # The paused transaction's unfinished work must stay out.
                    self.abort()
                    LmdbWriter(self.tables, self._begin(), self._clock).replay(record)
                self.checkpoint()
            except lmdb.Error:
                if isinstance(cause, OSError):
                    raise
                raise unsynced from None

    def _lacked_room(self, error: Exception) -> bool:
        # LMDB reports a write that the disk cut short as an I/O error.
        return (
            isinstance(error, lmdb.DiskError | lmdb.MapFullError)
            or any(os.strerror(code) in str(error) for code in disk.NO_ROOM)
            or self._is_disk_low()
            or not disk.can_grow(self._directory / DATA_FILE)
        )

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

    def _begin(self, guard: Guard = UNGUARDED) -> Any:
        self.check_open()
        tables, wal = self.tables, self._wal
        txn = tables.env.begin(tables.data, write=True, buffers=True)
        try:
            self._clock.reach(int.from_bytes(txn.get(_CLOCK_KEY, b"", db=tables.meta)))
            for record in bulk.unapplied(tables, txn, wal.generation, wal.records, guard):
                LmdbWriter(tables, txn, self._clock).replay(record)
        except BaseException:
            txn.abort()
            raise
        self._txn = txn
        return txn

    def _is_logging(self) -> bool:
        # The disk is asked each time, since another program may fill it between two checkpoints.
        return self._wal.takes_records and not self._is_disk_low()

    def _can_log(self) -> bool:
        with suppress(OSError):
            if not self._is_disk_low():
                self._wal.allocate()
                return True
        return False

    def _is_disk_low(self) -> bool:
        return shutil.disk_usage(self._directory).free < _LOW_DISK_BYTES
