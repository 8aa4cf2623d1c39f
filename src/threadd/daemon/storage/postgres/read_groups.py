"""Runs read transactions. Those in one group share a snapshot and each round trip."""

from collections.abc import Callable
from functools import partial

from threadd.daemon.storage import fibers
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.postgres.batcher import Job
from threadd.daemon.storage.postgres.cache import FetchCache
from threadd.daemon.storage.postgres.connections import Pool
from threadd.daemon.storage.postgres.reader import PostgresReader
from threadd.daemon.storage.postgres.sequencer import Sequencer

Read = Job[Callable[[Reader], object]]

SNAPSHOT = "repeatable read read only"
_GROUP = 256
_NTH_ENTRY = """
    select position from threadd.log where (topic, position) > ($1, $2::bigint) and topic <= $1
    order by topic, position offset $3::bigint - 1 limit 1
"""


async def run(pool: Pool, sequencer: Sequencer, clock: Clock, jobs: list[Read]) -> None:
    for start in range(0, len(jobs), _GROUP):
        await _Snapshot(pool, sequencer, clock).run(jobs[start : start + _GROUP])


class _Snapshot:
    def __init__(self, pool: Pool, sequencer: Sequencer, clock: Clock) -> None:
        self._pool, self._sequencer = pool, sequencer
        self._cache = FetchCache(clock)
        self._positions: dict[tuple[bytes, int, int], int | None] = {}

    async def run(self, jobs: list[Read]) -> None:
        reader = PostgresReader(self._cache, self._locate)
        paused = [fibers.Fiber(partial(_serve, job, reader)) for job in jobs]
        try:
            async with self._pool.connection() as connection:
                await connection.begin(SNAPSHOT)
                while paused := fibers.advance(paused):
                    if not await self._cache.fetch(connection):
                        await self._resolve_positions()
                await connection.query("commit")
        finally:
            fibers.abandon(paused)

    def _locate(self, topic: bytes, head: int, nth: int) -> int:
        while (position := self._positions.setdefault((topic, head, nth), None)) is None:
            fibers.pause()
        return position

    async def _resolve_positions(self) -> None:
        """Have the commits that the snapshot shows sequenced, and look up their log positions."""
        newest = await self._sequencer.flush()
        for asked in [asked for asked, position in self._positions.items() if position is None]:
            topic, head, _ = asked
            rows = await self._pool.query(_NTH_ENTRY, *asked) if topic else [(newest,)]
            # If the log was trimmed meanwhile, the old head serves as a cursor that has expired.
            self._positions[asked] = rows[0][0] if rows else head


def _serve(job: Read, reader: PostgresReader) -> None:
    try:
        job.finish(job.task(reader), None)
    except Exception as error:
        job.finish(None, error)
