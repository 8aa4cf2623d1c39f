"""Running reads. Those that wait together share a snapshot, and each round trip."""

from collections.abc import Callable
from functools import partial

from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.postgres import fibers
from threadd.daemon.storage.postgres.connections import Pool
from threadd.daemon.storage.postgres.lanes import Job
from threadd.daemon.storage.postgres.reader import PostgresReader
from threadd.daemon.storage.postgres.sequencer import Placer
from threadd.daemon.storage.postgres.view import View

Read = Job[Callable[[Reader], object]]

BEGIN = "begin isolation level repeatable read read only"
_GROUP = 256
_NTH_ENTRY = """
    select position from threadd.log where (topic, position) > ($1, $2::bigint) and topic <= $1
    order by topic, position offset $3::bigint - 1 limit 1
"""


async def run(pool: Pool, placer: Placer, jobs: list[Read]) -> None:
    for start in range(0, len(jobs), _GROUP):
        await _Snapshot(pool, placer).run(jobs[start : start + _GROUP])


class _Snapshot:
    def __init__(self, pool: Pool, placer: Placer) -> None:
        self._pool, self._placer = pool, placer
        self._view = View()
        self._positions: dict[tuple[bytes, int, int], int | None] = {}

    async def run(self, jobs: list[Read]) -> None:
        reader = PostgresReader(self._view, self._locate)
        paused = [fibers.Fiber(partial(_serve, job, reader)) for job in jobs]
        try:
            async with self._pool.connection() as connection:
                await connection.query(BEGIN)
                while paused := fibers.advance(paused):
                    if not await self._view.fetch(connection):
                        await self._place()
                await connection.query("commit")
        finally:
            fibers.abandon(paused)

    def _locate(self, topic: bytes, head: int, nth: int) -> int:
        while (position := self._positions.setdefault((topic, head, nth), None)) is None:
            fibers.pause()
        return position

    async def _place(self) -> None:
        """Have what the snapshot shows put into the log, and find where it went."""
        newest = await self._placer.place()
        for asked in [asked for asked, position in self._positions.items() if position is None]:
            topic, head, _ = asked
            rows = await self._pool.query(_NTH_ENTRY, *asked) if topic else [(newest,)]
            # If the log was trimmed meanwhile, the old head is a cursor that says so.
            self._positions[asked] = rows[0][0] if rows else head


def _serve(job: Read, reader: PostgresReader) -> None:
    try:
        job.finish(job.task(reader), None)
    except Exception as error:
        job.finish(None, error)
