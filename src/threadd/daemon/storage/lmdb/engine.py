"""Runs transactions on the event loop, and commits waiting writes together.

py-lmdb drops the GIL at every call, so from another thread it would crawl beside a busy loop.
Staying on the loop also means that no transaction is alive while any other code runs.
"""

import asyncio
import os
import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

import lmdb

from threadd.common import atomic
from threadd.common.errors import Error, Reason, Unavailable, failure
from threadd.common.limits import MIB
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import Blobs, LogEntry, P, Progress, Reader, Snapshot, T, Writer
from threadd.daemon.storage.file_blobs import FileBlobs
from threadd.daemon.storage.lmdb import snapshots
from threadd.daemon.storage.lmdb.environment import DATA_FILE, LOCK_FILE, open_environment
from threadd.daemon.storage.lmdb.transaction import LmdbReader, LmdbWriter
from threadd.daemon.workers import process

# A group takes no more writes after this long, so that the loop gets its turn.
_GROUP_SECONDS = 0.01
_COPY = "compacting"


@dataclass(slots=True)
class _Write:
    work: Callable[[Writer], Any]
    answer: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class LmdbEngine:
    def __init__(self, directory: Path) -> None:
        disk.make_directory(directory)
        self._directory = directory
        self._lock = disk.lock_directory(directory)
        try:
            self._tables = open_environment(directory)
        except BaseException:
            os.close(self._lock)
            raise
        self.id = self._tables.id
        self.blobs: Blobs = FileBlobs(directory / "artifacts")
        self._waiting: deque[_Write] = deque()
        self._listeners: list[Callable[[Sequence[LogEntry]], None]] = []
        self._clock = 0
        self._closed = False
        # While compacting: the keys that were written since the copy took them.
        self._uncopied: set[bytes] | None = None
        shutil.rmtree(directory / _COPY, ignore_errors=True)  # left by a crash

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        self._check_open()
        try:
            with self._tables.env.begin(self._tables.data) as txn:
                return work(LmdbReader(self._tables, txn), *args, **kwargs)
        except lmdb.Error as error:
            raise self._explain(error) from error

    def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """A future, so that a Batch can wait for its writes without a task for each."""
        self._check_open()
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = loop.create_future()
        if not self._waiting:
            loop.call_soon(self._commit_waiting)
        self._waiting.append(_Write(lambda txn: work(txn, *args, **kwargs), answer))
        return answer

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        try:
            yield partial(snapshots.read_snapshot, self._directory)
        finally:
            self._forget_dead_readers()

    async def compact(self, progress: Progress) -> None:
        """Write the live pairs into a new file, bring that level, and rename it into place."""
        copy = self._directory / _COPY
        self._uncopied = set()
        try:
            with disk.naming_a_full_disk():
                disk.make_directory(copy)
                await process.run(progress, snapshots.copy_live_pairs, self._directory, copy)
                crash_point("after_copy")
                # The last close of a large file is slow, so it is kept for another thread.
                old_file = os.open(self._directory / DATA_FILE, os.O_RDONLY)
                try:
                    await self._move_to(copy, self._uncopied)
                finally:
                    await asyncio.to_thread(os.close, old_file)
        except lmdb.Error as error:
            raise self._explain(error) from error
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
        self._tables.env.close()
        os.close(self._lock)

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable("the daemon is stopping")

    def _forget_dead_readers(self) -> None:
        """The reader of a process that was killed would stop the reuse of pages for good."""
        if not self._closed:
            self._tables.env.reader_check()

    async def _move_to(self, copy: Path, uncopied: set[bytes]) -> None:
        new = open_environment(copy, sync=False)
        with new.env:
            for _ in range(2):  # the second round leaves little to sync while writes wait
                await asyncio.to_thread(atomic.sync, copy / DATA_FILE)
                arrived = 0
                # Each step takes more than arrived since the last, so writers cannot outrun it.
                while not snapshots.catch_up(self._tables, new, uncopied, 2 * arrived):
                    left = len(uncopied)
                    await asyncio.sleep(0)
                    arrived = len(uncopied) - left
            new.env.sync(True)
        # Nothing is awaited from the last step to the end, so no write can fall between the files.
        self._check_open()
        crash_point("before_swap")
        (copy / DATA_FILE).replace(self._directory / DATA_FILE)
        crash_point("after_swap")
        self._tables.env.close()
        (self._directory / LOCK_FILE).unlink(missing_ok=True)  # it describes the old file
        self._tables = open_environment(self._directory)

    def _commit_waiting(self) -> None:
        try:
            if self._waiting:
                self._commit_group(self._waiting)
        finally:
            if self._waiting:
                asyncio.get_running_loop().call_soon(self._commit_waiting)

    def _commit_group(self, queue: deque[_Write]) -> None:
        group: list[_Write] = []
        try:
            logged = self._transact(queue, group)
        except lmdb.Error as error:
            if isinstance(error, lmdb.MapFullError) and self._grow_map():
                queue.extendleft(reversed(group))
            elif len(group) > 1:
                # One write may be to blame, such as the only one too large for the disk.
                for write in group:
                    alone = deque([write])
                    while alone:
                        self._commit_group(alone)
            else:
                write = group[0] if group else queue.popleft()
                write.error = self._explain(error)
                _answer(write)
            return
        for write in group:
            _answer(write)
        if logged is not None:
            for listener in self._listeners:
                listener(logged)

    def _transact(self, queue: deque[_Write], group: list[_Write]) -> list[LogEntry] | None:
        """Move writes from `queue` to `group` and commit them. None if nothing changed."""
        deadline = time.monotonic() + _GROUP_SECONDS
        with self._tables.env.begin(self._tables.data, write=True) as txn:
            writer = LmdbWriter(self._tables, txn, self._clock)
            while queue and not (group and time.monotonic() > deadline):
                write = queue.popleft()
                group.append(write)
                try:
                    with writer.savepoint():
                        write.result, write.error = write.work(writer), None
                except lmdb.Error:
                    raise
                except Exception as error:
                    write.error = error
            self._clock = writer.now
            if not writer.changed:
                txn.abort()
                return None
            writer.write_log()
            crash_point("before_commit")
        crash_point("after_commit")
        self._note_commit(writer)
        return writer.logged

    def _note_commit(self, writer: LmdbWriter) -> None:
        if self._uncopied is not None:
            self._uncopied.update(writer.written_keys())

    def _grow_map(self) -> bool:
        env = self._tables.env
        try:
            env.set_mapsize(2 * env.info()["map_size"])
        except lmdb.Error:
            return False
        return True

    def _explain(self, error: lmdb.Error) -> Error:
        if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError):
            return failure(Reason.DAMAGED, f"the store is damaged ({error}); restore a backup")
        # LMDB reports a write that the disk cut short as an I/O error.
        if (
            isinstance(error, lmdb.DiskError | lmdb.MapFullError)
            or any(os.strerror(code) in str(error) for code in disk.NO_ROOM)
            or shutil.disk_usage(self._directory).free < 64 * MIB
            or not disk.can_grow(self._directory / DATA_FILE)
        ):
            return disk.disk_full()
        return Error(f"the store failed: {error}")


def _answer(write: _Write) -> None:
    if write.answer.cancelled():
        return
    if write.error is None:
        write.answer.set_result(write.result)
    else:
        write.answer.set_exception(write.error)
