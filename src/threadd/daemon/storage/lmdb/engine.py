"""The LMDB engine, which runs its transactions on the event loop.

py-lmdb drops the GIL at every call, so from another thread it would crawl beside a busy loop.
Staying on the loop also means that no other code ever sees a write that is not yet durable.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Concatenate

import lmdb

from threadd.common import atomic
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import Blobs, LogEntry, P, Progress, Reader, Snapshot, T, Writer
from threadd.daemon.storage.file_blobs import FileBlobs
from threadd.daemon.storage.lane import Guard, Lane, Postponed
from threadd.daemon.storage.lmdb import snapshots
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.environment import DATA_FILE, LOCK_FILE, open_environment
from threadd.daemon.storage.lmdb.recording import RecordingWriter
from threadd.daemon.storage.lmdb.writes import WriteQueue
from threadd.daemon.workers import process

_COPY = "compacting"


class LmdbEngine:
    def __init__(self, directory: Path) -> None:
        disk.make_directory(directory)
        self._directory, self._lane = directory, Lane()
        self._lock = disk.lock_directory(directory)
        try:
            self._database = Database(directory, self._lane)
        except BaseException:
            os.close(self._lock)
            raise
        shutil.rmtree(directory / _COPY, ignore_errors=True)  # A crash may have left it.
        self.id = self._database.id
        self.blobs: Blobs = FileBlobs(directory / "artifacts")
        self._writes = WriteQueue(self._database, self._lane, self._committed)
        self._listeners: list[Callable[[Sequence[LogEntry]], None]] = []
        # During a compaction, the keys that were written since the copy took them.
        self._uncopied: set[bytes] | None = None

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def transact(guard: Guard) -> T:
            while True:
                try:
                    return work(self._database.reader(guard), *args, **kwargs)
                except lmdb.Error as error:
                    if not self._database.abort(error):
                        raise self._database.explain(error) from error

        with suppress(Postponed):
            return transact(self._lane.guard())
        return await self._writes.in_lane(transact)

    async def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        [outcome] = await self.write_each([lambda txn: work(txn, *args, **kwargs)])
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        self._database.check_open()
        return await self._writes.write_each(works)

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        self._database.check_open()
        if self._database.needs_checkpoint and not self._lane.is_paused:
            self._database.try_checkpoint()
        try:
            yield partial(snapshots.read_snapshot, self._directory, *self._database.pending())
        finally:
            self._forget_dead_readers()

    async def compact(self, progress: Progress) -> None:
        """Copy the live pairs to a new file, catch up with new writes, and rename it into place."""
        copy = self._directory / _COPY
        try:
            with disk.naming_a_full_disk(), self._explaining(), self._database.lending_reserve():
                async with self._lane.turn:
                    self._publish()
                    self._uncopied = set()
                disk.make_directory(copy)
                await process.run(progress, snapshots.copy_live_pairs, self._directory, copy)
                crash_point("after_copy")
                # The last close of a large file is slow, so it is kept for another thread.
                old_file = os.open(self._directory / DATA_FILE, os.O_RDONLY)
                try:
                    async with self._lane.turn:
                        await self._move_to(copy, self._uncopied)
                finally:
                    await asyncio.to_thread(os.close, old_file)
        finally:
            self._uncopied = None
            self._forget_dead_readers()
            await asyncio.to_thread(shutil.rmtree, copy, ignore_errors=True)

    async def disk_bytes(self) -> int:
        return await asyncio.to_thread(disk.size_of, self._directory)

    async def close(self) -> None:
        async with self._lane.turn:
            self._writes.close()
            self._database.close()
        os.close(self._lock)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            self._database.abort(error)
            raise self._database.explain(error) from error

    def _publish(self) -> None:
        """Let other processes see every write. They read LMDB's file, and not the log."""
        self._database.check_open()
        if self._database.needs_checkpoint:
            self._database.checkpoint()

    def _forget_dead_readers(self) -> None:
        """The reader of a process that was killed would stop the reuse of pages for good."""
        if self._database.is_open:
            self._database.tables.env.reader_check()

    async def _move_to(self, copy: Path, uncopied: set[bytes]) -> None:
        new = open_environment(copy, sync=False)
        with new.env:
            for _ in range(2):  # The second round leaves little to sync while writes wait.
                await asyncio.to_thread(atomic.sync, copy / DATA_FILE)
                arrived = 0
                # Each step takes more than arrived since the last, so writers cannot outrun it.
                while not snapshots.catch_up(self._database.reader(), new, uncopied, 2 * arrived):
                    left = len(uncopied)
                    await asyncio.sleep(0)
                    arrived = len(uncopied) - left
            new.env.sync(True)
        # Nothing is awaited from the last step to the end, so no write can fall between the files.
        self._database.check_open()
        crash_point("before_swap")
        (copy / DATA_FILE).replace(self._directory / DATA_FILE)
        crash_point("after_swap")
        self._database.abandon()
        (self._directory / LOCK_FILE).unlink(missing_ok=True)  # It describes the old file.
        # Opening the copy also replaces the write-ahead log, and the deleted content in it.
        self._database.open()

    def _committed(self, writer: RecordingWriter, logged: Sequence[LogEntry]) -> None:
        self._note_commit(writer)
        for listener in self._listeners:
            listener(logged)

    def _note_commit(self, writer: RecordingWriter) -> None:
        if self._uncopied is not None:
            self._uncopied.update(writer.written_keys())
