"""Running writes, optimistically and in groups.

The transactions of a group run side by side, without locks or a snapshot. One statement then locks
their keys, checks that nothing they read has changed, and writes. If something has changed, they
run again. Later attempts take the locks first, so that a slow write cannot starve.
"""

import asyncio
import hashlib
import random
from collections.abc import Callable
from functools import partial
from itertools import count

from psycopg.errors import DeadlockDetected

from threadd.common.errors import Error, Reason, Unavailable
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import fibers, fleet, keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.fibers import Fiber
from threadd.daemon.storage.postgres import locks
from threadd.daemon.storage.postgres.batcher import Job
from threadd.daemon.storage.postgres.cache import FetchCache
from threadd.daemon.storage.postgres.connections import BigintArray, ByteaArray, Connection, Pool
from threadd.daemon.storage.postgres.writer import Changes, PostgresWriter, Range

Write = Job[Callable[[Writer], object]]

_GROUP = 64
_OPTIMISTIC_ATTEMPTS = 2
# The statement for a commit with more keys is prepared in another thread.
_MOST_KEYS_ON_LOOP = 4096
# The writes of a group are timed this many nanoseconds apart, which is one tick of the database.
_TICK = 1000
_APPLY = f"select threadd.apply({', '.join(f'${n}' for n in range(1, 19))})"


class _Discarded(Unavailable):
    """A write refers to a blob that another daemon found unused, and removed."""


async def run(
    pool: Pool, clock: Clock, on_commit: Callable[[bool], None], jobs: list[Write]
) -> None:
    """`on_commit` is told whether the commit logged anything."""
    for start in range(0, len(jobs), _GROUP):
        group = jobs[start : start + _GROUP]
        try:
            attempt = await _commit(pool, clock, group)
        except Error as error:
            if error.reason == Reason.UNAVAILABLE and not isinstance(error, _Discarded):
                raise  # The outcome is unknown, so only a retry with the request id is safe.
            if len(group) == 1:
                group[0].finish(None, error)
                continue
            # One write may have caused the error, so each is retried alone.
            for job in group:
                await run(pool, clock, on_commit, [job])
        else:
            for job, outcome in zip(group, attempt.outcomes, strict=True):
                job.finish(outcome.result, outcome.raised)
            if attempt.changes:
                on_commit(bool(attempt.changes.logged))


async def _commit(pool: Pool, clock: Clock, jobs: list[Write]) -> "_Attempt":
    async with pool.connection() as connection:
        earlier, verdict = Changes(), ""
        for number in count():
            attempt = _Attempt(connection, clock, jobs, earlier)
            if verdict == "busy" or number >= _OPTIMISTIC_ATTEMPTS:
                verdict = await _under_locks(connection, attempt, earlier)
            else:
                verdict = await attempt.run(wait_for_locks=False)
            if verdict == "done":
                break
            if verdict == "discarded":
                raise _Discarded("the artifact's bytes were discarded meanwhile; put it again")
            earlier = attempt.changes if attempt.outcomes else earlier
    if attempt.changes:
        crash_point("after_commit")
    return attempt


async def _under_locks(connection: Connection, attempt: "_Attempt", earlier: Changes) -> str:
    await connection.begin()
    try:
        await connection.query("select threadd.lock($1, true)", locks.to_rerun(earlier))
        verdict = await attempt.run(wait_for_locks=True)
    except DeadlockDetected:
        verdict = "busy"
    await connection.query("commit")
    return verdict


class _Attempt:
    def __init__(
        self, connection: Connection, clock: Clock, jobs: list[Write], earlier: Changes
    ) -> None:
        self._connection, self._clock, self._jobs = connection, clock, jobs
        self._cache = FetchCache(clock)
        self._cache.wanted_keys.update(earlier.stamps)
        self.changes = Changes()
        self.outcomes: list[Fiber] = []

    async def run(self, *, wait_for_locks: bool) -> str:
        cache = self._cache
        delay = await self._run_rules()
        # A write's time must be later than each stamp that it read, even if the clock was set back.
        while (newest := self.changes.newest_stamp()) >= cache.clock:
            cache.clock = newest + 1
            self._clock.reach(cache.clock)
            delay = await self._run_rules()
        if self.changes:
            crash_point("before_commit")
        return await self._apply(cache.clock + delay, wait_for_locks)

    async def _run_rules(self) -> int:
        """Run the jobs side by side, then rerun any that read what an earlier one wrote.

        Return how many nanoseconds past the cache's clock the last job's time is.
        """
        cache, jobs, changes = self._cache, self._jobs, Changes()
        # The random part tells apart commits that read the clock in the same tick.
        delays = range(random.randrange(1, _TICK), _TICK * len(jobs), _TICK)
        writers = [PostgresWriter(cache, Changes(), delay) for delay in delays]
        outcomes = [Fiber(partial(_run_or_undo, *both)) for both in zip(jobs, writers, strict=True)]
        await self._finish([*outcomes, Fiber(cache.now)])
        reached = 0
        for index, writer in enumerate(writers):
            if delays[index] > reached and not changes.conflict_with(writer.changes):
                changes.extend(writer.changes)
            else:
                writer = PostgresWriter(cache, changes, max(delays[index], reached + 1))
                outcomes[index] = Fiber(partial(_run_or_undo, jobs[index], writer))
                await self._finish([outcomes[index]])
                if index % 8 == 0:
                    await asyncio.sleep(0)
            reached = writer.now - cache.clock
        self.changes, self.outcomes = changes, outcomes
        return reached

    async def _finish(self, paused: list[Fiber]) -> None:
        try:
            while paused := fibers.advance(paused):
                await self._cache.fetch(self._connection)
        finally:
            fibers.abandon(paused)

    async def _apply(self, stamp: int, wait_for_locks: bool) -> str:
        changes = self.changes
        arguments = partial(self._arguments, stamp, wait_for_locks)
        is_large = len(changes.stamps) + len(changes.values) > _MOST_KEYS_ON_LOOP
        values = await asyncio.to_thread(arguments) if is_large else arguments()
        verdict: str = await self._connection.value(_APPLY, *values)
        return verdict

    def _arguments(self, stamp: int, wait_for_locks: bool) -> list[object]:
        changes = self.changes
        ranges = {(seen.start, seen.stop, _digest(seen)) for seen in changes.ranges}
        puts = {key: value for key, value in changes.values.items() if value is not None}
        uses = (key.removeprefix(keys.BLOB_USE) for key in puts if key.startswith(keys.BLOB_USE))
        about = [
            (number, subject)
            for number, (_, payload) in enumerate(changes.logged, 1)
            for subject in fleet.subjects_of(payload)
        ]
        return [
            locks.to_commit(changes),
            wait_for_locks,
            ByteaArray(changes.stamps),
            BigintArray(changes.stamps.values()),
            *(ByteaArray(seen[column] for seen in ranges) for column in range(3)),
            ByteaArray(set(map(keys.leading_sha256, uses))),
            stamp,
            ByteaArray(puts),
            ByteaArray(puts.values()),
            ByteaArray(changes.values.keys() - puts.keys()),
            *(ByteaArray(entry[column] for entry in changes.logged) for column in range(2)),
            BigintArray(number for number, _ in about),
            ByteaArray(subject for _, subject in about),
            changes.trim_upto,
            not changes and any(outcome.raised is None for outcome in self.outcomes),
        ]


def _run_or_undo(job: Write, writer: PostgresWriter) -> object:
    with writer.undoing():
        return job.task(writer)


def _digest(seen: Range) -> bytes:
    pairs = (key + stamp.to_bytes(8) for key, stamp in sorted(seen.found))
    return hashlib.sha256(b"".join(pairs)).digest()
