"""Runs each transaction on the event loop: at once, or if it is long, in the slow lane."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate

from threadd.daemon.storage import disk
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import (
    Blobs,
    Engine,
    LogEntry,
    P,
    Progress,
    Reader,
    Snapshot,
    T,
    Writer,
)
from threadd.daemon.storage.lane import Guard, Lane, Postponed
from threadd.daemon.storage.memory.blobs import MemoryBlobs
from threadd.daemon.storage.memory.transaction import MemoryReader, MemoryWriter, Tables


class MemoryEngine(Engine):
    def __init__(self, spool: Path) -> None:
        """`spool` holds each upload while it is checked, and is removed on closing."""
        disk.make_directory(spool)
        self.id = os.urandom(8)
        self.blobs: Blobs = MemoryBlobs(spool)
        self._tables = Tables()
        self._listeners: list[Callable[[Sequence[LogEntry]], None]] = []
        self._clock, self._lane = Clock(), Lane()

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def transact(guard: Guard) -> T:
            return work(MemoryReader(self._tables, self._clock.now(), guard), *args, **kwargs)

        return await self._lane.run_straight_first(transact)

    async def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def transact(guard: Guard) -> T:
            if self._lane.blocks_writes:
                raise Postponed
            writer = MemoryWriter(self._tables, self._clock, guard)
            result = writer.attempt(lambda txn: work(txn, *args, **kwargs))
            if writer.changed:
                logged = writer.commit()
                for listener in self._listeners:
                    listener(logged)
            return result

        await asyncio.sleep(0)  # This lets calls in while a job writes in a loop.
        return await self._lane.run_straight_first(transact)

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        outcomes: list[T | BaseException] = []
        for work in works:
            try:
                outcomes.append(await self.write(work))
            except Exception as error:
                outcomes.append(error)
        return outcomes

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        async with self._lane.turn:
            live = self._tables
            copy = Tables(live.data.copy(), live.log.copy(), live.floor, live.topics.copy())
        yield partial(_read_snapshot, copy, self._clock.now())

    async def compact(self, progress: Progress) -> None:
        """There is nothing to do, since deleted data leaves memory at once."""

    async def disk_bytes(self) -> int:
        return 0

    async def close(self) -> None:
        async with self._lane.turn:
            await asyncio.to_thread(shutil.rmtree, self.blobs.spool, ignore_errors=True)


@contextmanager
def _read_snapshot(tables: Tables, now: int) -> Iterator[Reader]:
    yield MemoryReader(tables, now)
