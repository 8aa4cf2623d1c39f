"""Runs each transaction at once, on the event loop."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate

from threadd.daemon.storage import disk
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
        self._clock = 0

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return work(MemoryReader(self._tables), *args, **kwargs)

    async def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        await asyncio.sleep(0)  # This lets calls in while a job writes in a loop.
        writer = MemoryWriter(self._tables, self._clock)
        with writer.savepoint():
            result = work(writer, *args, **kwargs)
        self._clock = writer.now
        writer.commit()
        if writer.changed:
            for listener in self._listeners:
                listener(writer.logged)
        return result

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        now = self._tables
        copy = Tables(now.data.copy(), now.log.copy(), now.floor, now.topics.copy())
        yield partial(_read_snapshot, copy)

    async def compact(self, progress: Progress) -> None:
        """There is nothing to do, since deleted data leaves memory at once."""

    async def disk_bytes(self) -> int:
        return 0

    async def close(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.blobs.spool, ignore_errors=True)


@contextmanager
def _read_snapshot(tables: Tables) -> Iterator[Reader]:
    yield MemoryReader(tables)
