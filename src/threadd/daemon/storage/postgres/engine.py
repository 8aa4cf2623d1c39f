"""The PostgreSQL engine, assembled from its parts. docs/internals/postgres.md explains them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, cast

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
from threadd.daemon.storage.postgres import maintenance, read_groups, schema, write_groups
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.batcher import Batcher
from threadd.daemon.storage.postgres.blobs import PostgresBlobs
from threadd.daemon.storage.postgres.bus import Bus
from threadd.daemon.storage.postgres.connections import Pool
from threadd.daemon.storage.postgres.listener import Listener, heartbeat
from threadd.daemon.storage.postgres.sequencer import Sequencer

_CONCURRENT_READS, _CONCURRENT_WRITES = 3, 4
# Starting more of one caller's writes at once would hold the event loop.
_WRITES_AT_ONCE = 512
_CLOSING_SECONDS = 2


class PostgresEngine(Engine):
    def __init__(self, url: str, spool: Path) -> None:
        """`spool` holds each upload while it is checked."""
        self._address = Address.parse(url)
        self.name = self._address.name
        self.id, log_head = schema.prepare(self._address)
        pool = self._pool = Pool(self._address, self.id)
        self.blobs: Blobs = PostgresBlobs(pool, spool)
        self._sequencer, self._bus = Sequencer(pool), Bus(pool)
        self._listener = Listener(pool, self._bus, self._announce, log_head)
        clock = Clock()
        read = partial(read_groups.run, pool, self._sequencer, clock)
        write = partial(write_groups.run, pool, clock, self._committed)
        self._reads = Batcher(_CONCURRENT_READS, read)
        self._writes = Batcher(_CONCURRENT_WRITES, write)
        self._listeners: list[Callable[[Sequence[LogEntry]], None]] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def read(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return cast(T, await self._reads.submit(lambda txn: work(txn, *args, **kwargs)))

    async def write(
        self, work: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return cast(T, await self._writes.submit(lambda txn: work(txn, *args, **kwargs)))

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        outcomes: list[T | BaseException] = []
        for start in range(0, len(works), _WRITES_AT_ONCE):
            some = works[start : start + _WRITES_AT_ONCE]
            outcomes += await asyncio.gather(*map(self.write, some), return_exceptions=True)
        return outcomes

    def listen(self, on_commit: Callable[[Sequence[LogEntry]], None]) -> None:
        self._listeners.append(on_commit)
        if not self._tasks:
            beat = heartbeat(self._pool, self._sequencer)
            work = (self._listener.run(), self._sequencer.run(), beat)
            self._tasks = list(map(asyncio.create_task, work))

    def join(self, on_message: Callable[[bytes], None], on_join: Callable[[], None]) -> None:
        self._bus.on_message, self._bus.on_join = on_message, on_join

    async def broadcast(self, message: bytes) -> None:
        await self._bus.broadcast(message)

    async def heard(self, position: int) -> None:
        await self._listener.heard(position)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        await self._sequencer.flush()
        yield partial(maintenance.read_snapshot, self._address)

    async def compact(self, progress: Progress) -> None:
        await self._sequencer.flush()
        await maintenance.compact(self._pool, progress)

    async def disk_bytes(self) -> int:
        [(size,)] = await self._pool.query(maintenance.SIZE)
        return int(size)

    async def close(self) -> None:
        alarm = asyncio.get_running_loop().call_later(_CLOSING_SECONDS, self._pool.close)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for part in (self._writes, self._reads, self._sequencer, self._bus):
            await part.close()
        alarm.cancel()
        self._pool.close()

    def _committed(self, logged: bool) -> None:
        if logged:
            self._sequencer.due.set()
        else:
            self._announce([])

    def _announce(self, logged: Sequence[LogEntry]) -> None:
        for listener in self._listeners:
            listener(logged)
