"""Duties: work that one daemon does at a time, under a lease in the table `duties`."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from threadd.common.errors import Error
from threadd.daemon.storage.engine import T
from threadd.daemon.storage.postgres.batcher import Batcher, Job
from threadd.daemon.storage.postgres.connections import Pool

log = logging.getLogger(__name__)

_LEASE_SECONDS, _CLAIM_SECONDS = 5.0, 1.0

# A duty, its claimant, and for how many seconds it is wanted.
_Claim = tuple[str, bytes, float]


class Duties:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # Claims run apart from their callers, so that a frozen server cannot hold up a stop.
        self._claims = Batcher(1, self._make)

    async def alone(self, duty: str, work: Callable[[], Awaitable[T]]) -> T:
        claimant = os.urandom(16)
        try:
            while True:
                while not await self._claim(duty, claimant, if_unknown=False):  # noqa: ASYNC110
                    await asyncio.sleep(_CLAIM_SECONDS)
                task = asyncio.ensure_future(work())
                keeping = asyncio.create_task(self._keep(duty, claimant))
                try:
                    await asyncio.wait([task, keeping], return_when=asyncio.FIRST_COMPLETED)
                    if task.done():
                        return task.result()
                finally:
                    task.cancel()
                    keeping.cancel()
                    await asyncio.gather(task, keeping, return_exceptions=True)
                log.warning("another daemon took over %s while this one was silent", duty)
        finally:
            with suppress(Error):  # The lease lapses anyway.
                self._claims.submit((duty, claimant, 0))

    async def close(self) -> None:
        await self._claims.close()

    async def _keep(self, duty: str, claimant: bytes) -> None:
        """Return if another daemon has taken the duty."""
        while True:
            await asyncio.sleep(_CLAIM_SECONDS)
            if not await self._claim(duty, claimant, if_unknown=True):
                return

    async def _claim(self, duty: str, claimant: bytes, *, if_unknown: bool) -> bool:
        is_ours: bool | None = await self._claims.submit((duty, claimant, _LEASE_SECONDS))
        return if_unknown if is_ours is None else is_ours

    async def _make(self, jobs: list[Job[_Claim]]) -> None:
        for job in jobs:
            duty, claimant, seconds = job.task
            is_ours = None
            with suppress(Error):  # The listener logs that the database is down.
                [(is_ours,)] = await self._pool.query(
                    "select threadd.claim($1, $2, $3)", duty, claimant, float(seconds)
                )
            job.finish(is_ours, None)
