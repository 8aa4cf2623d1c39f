"""Giving log entries their positions, after their commit.

A write that drew a position itself would hold up all later ones until it commits, or be skipped
by watchers when it commits late. So it leaves its entries in `unplaced`, and any daemon moves
what is committed there to the end of the log.
"""

import asyncio
from contextlib import suppress

from threadd.common.errors import Error
from threadd.daemon.storage.postgres.batcher import Batcher, Job
from threadd.daemon.storage.postgres.connections import Pool

# The sequencer runs at most this often, so that busy writers share its cost.
_PAUSE_SECONDS = 0.005


class Sequencer:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._batcher = Batcher(1, self._flush_for)
        self.due = asyncio.Event()

    async def flush(self) -> int:
        """Give positions to all that was committed before this call, and return the log's head."""
        head: int = await self._batcher.submit(None)
        return head

    async def run(self) -> None:
        while True:
            await self.due.wait()
            self.due.clear()
            with suppress(Error):  # The next heartbeat tries again.
                await self.flush()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def close(self) -> None:
        await self._batcher.close()

    async def _flush_for(self, jobs: list[Job[None]]) -> None:
        [(head,)] = await self._pool.query("select threadd.place()")
        for job in jobs:
            job.finish(head, None)
