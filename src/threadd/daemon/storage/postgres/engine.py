"""The PostgreSQL engine, assembled from its parts. docs/internals/postgres.md explains them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, cast

from threadd.common.errors import Error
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
from threadd.daemon.storage.fleet import EVERYTHING, Fleet, Member, Peer
from threadd.daemon.storage.postgres import (
    compaction,
    listener,
    read_groups,
    schema,
    snapshots,
    write_groups,
)
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.batcher import Batcher
from threadd.daemon.storage.postgres.blobs import PostgresBlobs
from threadd.daemon.storage.postgres.bus import Bus, Carrier
from threadd.daemon.storage.postgres.connections import Pool
from threadd.daemon.storage.postgres.duties import Duties
from threadd.daemon.storage.postgres.heartbeat import Heartbeat
from threadd.daemon.storage.postgres.listener import Listener
from threadd.daemon.storage.postgres.roster import PostgresRoster
from threadd.daemon.storage.postgres.sequencer import Sequencer
from threadd.daemon.tasks import cancel_all

_CONCURRENT_READS, _CONCURRENT_WRITES = 3, 4
# Starting more of one caller's writes at once would hold the event loop.
_WRITES_AT_ONCE = 512
_CLOSING_SECONDS = 2
_COMPACTION, _TIDY_SECONDS = "compaction", 60
_SIZE = """
    select sum(pg_total_relation_size(oid))::bigint from pg_class
    where relnamespace = 'threadd'::regnamespace and relkind = 'r'
"""


class PostgresEngine(Engine, Fleet):
    def __init__(
        self,
        url: str,
        spool: Path,
        *,
        direct_url: str | None = None,
        carrier: Carrier | None = None,
    ) -> None:
        """`spool` holds each upload while it is checked. `direct_url` bypasses a pooler."""
        self._address = Address.parse(url)
        self._direct = Address.parse(direct_url, "--store-direct") if direct_url else self._address
        self.name = self._address.name
        self.id, log_head = schema.prepare(self._address)
        pool = self._pool = Pool(self._address, self.id)
        self.blobs: Blobs = PostgresBlobs(pool, spool)
        self.roster = PostgresRoster(pool)
        self._direct_pool = Pool(self._direct, self.id)
        self._sequencer, self._bus, self._duties = Sequencer(pool), Bus(pool, carrier), Duties(pool)
        self._listener = Listener(pool, self._direct_pool, self._bus, self._announce, log_head)
        self._heartbeat = Heartbeat(pool, self._beat, self._abort)
        self._compaction_failed = asyncio.Event()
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
            if not self._listener.member:
                self.follow(EVERYTHING)
            parts = (self._listener, self._sequencer, self._heartbeat, self._bus)
            work = (*(part.run() for part in parts), self._tidy())
            self._tasks = list(map(asyncio.create_task, work))

    def join(self, member: Member) -> None:
        listener.check(self._address, self._direct, self.id)
        self._listener.member = self._bus.member = member

    def is_reachable(self) -> bool:
        return self._heartbeat.is_answered and not self._listener.is_lost

    def follow(self, subject: bytes) -> Awaitable[Collection[Peer]]:
        return self._listener.interests.follow(subject)

    def unfollow(self, subject: bytes) -> None:
        self._listener.interests.unfollow(subject)

    def send(self, peers: Collection[Peer], message: bytes) -> Awaitable[None]:
        return self._bus.send(peers, message)

    def stream(
        self, peers: Collection[Peer], message: bytes, patience: float = 0
    ) -> Awaitable[None]:
        return self._bus.stream(peers, message, patience)

    async def broadcast(self, message: bytes) -> None:
        await self._bus.broadcast(message)

    async def alone(self, duty: str, work: Callable[[], Awaitable[T]]) -> T:
        return await self._duties.alone(duty, work)

    async def heard(self, position: int) -> None:
        await self._listener.heard(position)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        await self._sequencer.flush()
        yield partial(snapshots.read_snapshot, self._address)

    async def compact(self, progress: Progress) -> None:
        await self._sequencer.flush()
        try:
            await self.alone(_COMPACTION, partial(compaction.compact, self._pool, progress))
        except BaseException:
            self._compaction_failed.set()
            raise

    async def disk_bytes(self) -> int:
        [(size,)] = await self._pool.query(_SIZE)
        return int(size)

    async def close(self) -> None:
        alarm = asyncio.get_running_loop().call_later(_CLOSING_SECONDS, self._disconnect)
        await cancel_all(self._tasks)
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for part in (self._writes, self._reads, self._sequencer, self._bus, self._duties):
            await part.close()
        alarm.cancel()
        self._disconnect()

    async def _tidy(self) -> None:
        """Clear up after a compaction that failed here, or whose daemon died."""
        while True:
            self._compaction_failed.clear()
            with suppress(Error):  # The next round tries again.
                if await compaction.has_copies(self._pool):
                    await self.alone(_COMPACTION, partial(compaction.remove_copies, self._pool))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._compaction_failed.wait(), _TIDY_SECONDS)

    def _beat(self) -> None:
        self._sequencer.due.set()  # Another daemon may have died before sequencing its last commit.
        self._listener.tick()
        if self.is_reachable():
            self._bus.recover()

    def _abort(self) -> None:
        self._pool.abort()
        self._direct_pool.abort()

    def _disconnect(self) -> None:
        self._pool.close()
        self._direct_pool.close()

    def _committed(self, logged: bool) -> None:
        if logged:
            self._sequencer.due.set()
        else:
            self._announce([])

    def _announce(self, logged: Sequence[LogEntry]) -> None:
        for on_commit in self._listeners:
            on_commit(logged)
