"""Runs transactions on the event loop, and commits waiting writes together.

py-lmdb drops the GIL at every call, so from another thread it would crawl beside a busy loop.
Staying on the loop also means that no other code ever sees a write that is not yet durable.
"""

import asyncio
import os
import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

import lmdb

from threadd.common import atomic
from threadd.common.errors import Unavailable
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import Blobs, LogEntry, P, Progress, Reader, Snapshot, T, Writer
from threadd.daemon.storage.file_blobs import FileBlobs
from threadd.daemon.storage.lmdb import snapshots
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.environment import DATA_FILE, LOCK_FILE, open_environment
from threadd.daemon.storage.lmdb.transaction import LmdbWriter
from threadd.daemon.workers import process

# A group takes no more writes after this long, so that other calls get the event loop.
_GROUP_SECONDS = 0.01
# A write stays in the write-ahead log alone for at most this long.
_CHECKPOINT_SECONDS = 1.0
_COPY = "compacting"


@dataclass(slots=True)
class _Write:
    work: Callable[[Writer], Any]
    # What `work` returned or raised.
    outcome: Any = None
    # Writes end in order, so only the last one of a caller's has a future to wake that caller.
    done: asyncio.Future[None] | None = None


class LmdbEngine:
    def __init__(self, directory: Path) -> None:
        disk.make_directory(directory)
        self._directory = directory
        self._lock = disk.lock_directory(directory)
        try:
            shutil.rmtree(directory / _COPY, ignore_errors=True)  # A crash may have left it.
            self._database = Database(directory)
        except BaseException:
            os.close(self._lock)
            raise
        self.id = self._database.id
        self.blobs: Blobs = FileBlobs(directory / "artifacts")
        self._waiting: deque[_Write] = deque()
        self._listeners: list[Callable[[Sequence[LogEntry]], None]] = []
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        self._closed = False
        # During a compaction, the keys that were written since the copy took them.
        self._uncopied: set[bytes] | None = None

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        self._check_open()
        try:
            return work(self._database.reader(), *args, **kwargs)
        except lmdb.Error as error:
            self._database.abort(error)
            raise self._database.explain(error) from error

    async def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        [outcome] = await self.write_each([lambda txn: work(txn, *args, **kwargs)])
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        self._check_open()
        if writes := [_Write(work) for work in works]:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._commit_waiting)
            self._waiting += writes
            done = writes[-1].done = loop.create_future()
            await done
        return [write.outcome for write in writes]

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        self._check_open()
        if self._database.needs_checkpoint:
            self._database.try_checkpoint()
        try:
            yield partial(snapshots.read_snapshot, self._directory, *self._database.pending())
        finally:
            self._forget_dead_readers()

    async def compact(self, progress: Progress) -> None:
        """Copy the live pairs to a new file, catch up with new writes, and rename it into place."""
        self._publish()
        copy = self._directory / _COPY
        self._uncopied = set()
        try:
            with disk.naming_a_full_disk(), self._explaining():
                disk.make_directory(copy)
                await process.run(progress, snapshots.copy_live_pairs, self._directory, copy)
                crash_point("after_copy")
                # The last close of a large file is slow, so it is kept for another thread.
                old_file = os.open(self._directory / DATA_FILE, os.O_RDONLY)
                try:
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
        self._closed = True
        while self._waiting:
            self._commit_group(self._waiting)
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        self._database.close()
        os.close(self._lock)

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable("the daemon is stopping")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            self._database.abort(error)
            raise self._database.explain(error) from error

    def _publish(self) -> None:
        """Let other processes see every write. They read LMDB's file, and not the log."""
        self._check_open()
        if self._database.needs_checkpoint:
            with self._explaining():
                self._database.checkpoint()

    def _forget_dead_readers(self) -> None:
        """The reader of a process that was killed would stop the reuse of pages for good."""
        if not self._closed:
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
        self._check_open()
        crash_point("before_swap")
        (copy / DATA_FILE).replace(self._directory / DATA_FILE)
        crash_point("after_swap")
        self._database.abandon()
        (self._directory / LOCK_FILE).unlink(missing_ok=True)  # It describes the old file.
        # Opening the copy also replaces the write-ahead log, and the deleted content in it.
        self._database = Database(self._directory)

    def _commit_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            if self._waiting:
                self._commit_group(self._waiting)
        finally:
            if self._waiting:
                loop.call_soon(self._commit_waiting)
        if self._checkpoint_timer is None and not self._closed:
            self._checkpoint_timer = loop.call_later(_CHECKPOINT_SECONDS, self._checkpoint)

    def _checkpoint(self) -> None:
        self._checkpoint_timer = None
        if self._database.needs_checkpoint:
            self._database.try_checkpoint()

    def _commit_group(self, queue: deque[_Write]) -> None:
        group: list[_Write] = []
        try:
            logged = self._transact(queue, group)
        except Exception as error:
            if self._database.abort(error):
                queue.extendleft(reversed(group))
            elif not isinstance(error, lmdb.Error):
                _fail(group or [queue.popleft()], error)
            elif len(group) <= 1:
                _fail(group or [queue.popleft()], self._database.explain(error))
            else:
                # One write may be to blame, such as the only one too large for the disk.
                for write in group:
                    alone = deque([write])
                    while alone:
                        self._commit_group(alone)
            return
        for write in group:
            _answer(write)
        if logged is not None:
            for listener in self._listeners:
                listener(logged)

    def _transact(self, queue: deque[_Write], group: list[_Write]) -> list[LogEntry] | None:
        """Move writes from `queue` to `group` and commit them. Return None if nothing changed."""
        deadline = time.monotonic() + _GROUP_SECONDS
        writer = self._database.writer()
        while queue and not (group and time.monotonic() > deadline):
            write = queue.popleft()
            group.append(write)
            try:
                write.outcome = writer.attempt(write.work)
            except lmdb.Error:
                raise
            except Exception as error:
                write.outcome = error
        if not writer.changed:
            return None
        self._database.commit(writer)
        self._note_commit(writer)
        return writer.logged

    def _note_commit(self, writer: LmdbWriter) -> None:
        if self._uncopied is not None:
            self._uncopied.update(writer.written_keys())


def _fail(group: list[_Write], error: Exception) -> None:
    for write in group:
        write.outcome = error
        _answer(write)


def _answer(write: _Write) -> None:
    if write.done is not None and not write.done.cancelled():
        write.done.set_result(None)
