"""Keeps an index up to date with the change log.

The index lives in a worker process, because splitting words holds the GIL, and a damaged index can
crash the process that maps it. A worker that fails is replaced, and resumes from its last commit.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any, Generic, NoReturn

from threadd.common.errors import Error, Reason, failure
from threadd.daemon.core import paging
from threadd.daemon.core.store import Store
from threadd.daemon.search import indexer
from threadd.daemon.search.indexer import S
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.workers.process import Worker, WorkerFailed

log = logging.getLogger(__name__)

_START_SECONDS = 1.0  # Indexing starts late, so that it does not slow the daemon's first calls.
_GATHER_SECONDS = 0.1  # Changes collect for this long, to be indexed together.
# With more changes than this in one gathering, indexing leaves the CPU to the writers. It goes on
# when they pause or a search needs it, and keeps up with a burst that lasts longer than this.
_BURST_ENTRIES = 200
_BURST_SECONDS = 1.0
_COMMIT_SECONDS = 5.0  # A waiting search makes the index commit sooner.
_RETRY_SECONDS = 10.0


class Follower(Generic[S]):
    def __init__(self, store: Store, name: str, open_index: Callable[[bool], S]) -> None:
        """`open_index` runs in the worker. Its argument says whether to discard what is there."""
        self._store, self._name, self._open_index = store, name, open_index
        # True while the index is filled from the whole store, which may take minutes.
        self.is_building = False
        self._worker: Worker[S] | None = None
        # The log positions up to which the worker has indexed, and has committed.
        self._position = self._committed = 0
        # Whether the worker has changed any document since its last commit.
        self._uncommitted = False
        # The id of the last compaction that had the index rebuilt.
        self._rebuilt_for: bytes | None = None
        self._lock = asyncio.Lock()
        # When the lock was last taken to bring the index up to date.
        self._busy_since = 0.0
        self._tasks: set[asyncio.Task[Worker[S]]] = set()
        self._closed = False
        # How many entries were logged since the daemon started, and when it was last calm.
        self._logged, self._calm_at = 0, 0.0
        store.engine.listen(self._count)

    @property
    def busy_seconds(self) -> float:
        """How long the index has been catching up, or 0 if it is not."""
        return time.monotonic() - self._busy_since if self._lock.locked() else 0

    async def run(self) -> NoReturn:
        await asyncio.sleep(_START_SECONDS)
        commit_at = time.monotonic() + _COMMIT_SECONDS
        with self._store.subscribe() as changed:
            while True:
                changed.clear()
                try:
                    head = await self._store.read(lambda txn: txn.log_head())
                    await self._shielded(self._advance(head))
                    if time.monotonic() >= commit_at:
                        await self._shielded(self._advance(0, commit=True))
                        commit_at = time.monotonic() + _COMMIT_SECONDS
                except Exception as error:
                    expected = isinstance(error, WorkerFailed | Error | OSError)
                    log.error("the %s index failed: %s", self._name, error, exc_info=not expected)
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                is_calm = not changed.is_set()
                with suppress(TimeoutError):
                    idle = self._position == self._committed
                    async with asyncio.timeout(None if idle else _COMMIT_SECONDS):
                        await changed.wait()
                if is_calm:
                    self._calm_at = time.monotonic()
                await self._gather()

    def _count(self, logged: Sequence[LogEntry]) -> None:
        self._logged += len(logged)

    async def _gather(self) -> None:
        while True:
            before = self._logged
            await asyncio.sleep(_GATHER_SECONDS)
            if self._logged - before < _BURST_ENTRIES:
                self._calm_at = time.monotonic()
                return
            if time.monotonic() > self._calm_at + _BURST_SECONDS:
                return

    async def fresh(self, needs_commit: Callable[[S], bool] | None = None) -> Worker[S]:
        """A worker that has every write acknowledged before now, committed if `needs_commit`."""
        indexed = self._position
        head = await self._store.read(lambda txn: txn.log_end())
        if head < indexed:  # The database restarted, and lost its last commits.
            await self.rebuild()
        worker = self._worker
        if worker and not worker.failure and self._position >= head and not self._uncommitted:
            return worker
        return await self._shielded(self._advance(head, needs_commit=needs_commit))

    async def rebuild(self, compaction: bytes | None = None) -> None:
        await self._shielded(self._advance(0, discard=True))
        self._rebuilt_for = compaction or self._rebuilt_for

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        async with self._lock:
            await self._stop()

    async def _shielded(self, work: Coroutine[Any, Any, Worker[S]]) -> Worker[S]:
        """Run `work` as a task, so that a cancelled caller cannot abort what others wait for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    async def _advance(
        self,
        head: int,
        *,
        needs_commit: Callable[[S], bool] | None = None,
        commit: bool = False,
        discard: bool = False,
    ) -> Worker[S]:
        """Index the log up to `head`."""
        async with self._lock:
            self._busy_since = time.monotonic()
            try:
                worker = self._worker
                if discard or worker is None or worker.failure:
                    worker = await self._start(discard=discard)
                while self._position < head:
                    batch = await paging.read(
                        self._store.engine, indexer.batch_after, self._position, self._rebuilt_for
                    )
                    if batch is None:
                        worker = await self._start(discard=True)
                        continue
                    self._uncommitted |= bool(batch)
                    await indexer.apply(self._store, worker, batch)
                    self._position = batch.position
                if needs_commit and self._uncommitted and self._committed < head:
                    commit = await worker.call(needs_commit)
                if commit and self._position != self._committed:
                    await self._commit(worker)
                return worker
            except BaseException:
                await self._stop()  # The worker may hold only part of a batch.
                raise

    async def _start(self, *, discard: bool) -> Worker[S]:
        await self._stop()
        if self._closed:
            raise failure(Reason.UNAVAILABLE, "the daemon is stopping; try again")
        self._uncommitted = True
        worker = self._worker = Worker(self._name, partial(self._open_index, discard))
        bookmark = await worker.call(methodcaller("bookmark"))
        position = await self._store.read(indexer.resume_at, bookmark)
        if position is not None:
            self._position = self._committed = position
            self._uncommitted = False
        elif bookmark is not None:
            return await self._start(discard=True)
        else:
            log.info("building the %s index", self._name)
            self._position = await self._store.read(lambda txn: txn.log_end())
            self.is_building = True
            try:
                await indexer.index_all(self._store, worker)
            finally:
                self.is_building = False
            await self._commit(worker)
        return worker

    async def _commit(self, worker: Worker[S]) -> None:
        bookmark = await self._store.read(indexer.bookmark, self._position)
        await worker.call(methodcaller("commit", bookmark))
        self._committed, self._uncommitted = self._position, False

    async def _stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.stop("the index was closed")


def unavailable(cause: Exception) -> Error:
    full = any(os.strerror(code) in str(cause) for code in disk.NO_ROOM)
    return failure(
        Reason.DISK_FULL if full else Reason.UNAVAILABLE,
        f"the search index cannot be brought up to date ({cause});"
        f" {'make room on the disk, and ' if full else ''}try again",
    )
