"""Background jobs. One that fails is logged and tried again; none can stop the daemon.

In a fleet, the jobs that tend the store run on one daemon at a time.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from threadd.common.errors import Error
from threadd.daemon.core import idempotency
from threadd.daemon.core.gc import collector, expiry, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.server.auth.authenticator import Authenticator
from threadd.daemon.server.settings import Settings

log = logging.getLogger(__name__)

# A job does its work, and returns the seconds until it is due again.
Job = Callable[[], Awaitable[float]]

_MINUTE = 60
_RETRY_SECONDS = 5
# A job that is woken by commits runs at most this often, so that it does not slow busy writers.
_PAUSE_SECONDS = 0.05
# In a fleet it is not woken by every daemon's commits, and so it also looks this often.
_COLLECT_SECONDS, _TIMER_SECONDS = 2, 0.5


def background(
    store: Store, authenticator: Authenticator, settings: Settings
) -> list[Coroutine[Any, Any, None]]:
    async def collect() -> float:
        if not await store.read(collector.has_work):
            return _MINUTE
        await collector.collect(store)
        collector.report_damage(store)
        # A read may have pinned some turns. Its end is no commit, so look again soon.
        return 1

    async def fire_timers() -> float:
        return min(await expiry.fire_due(store) or _MINUTE, _MINUTE)

    async def forget() -> float:
        await idempotency.forget_old_replies(store.engine)
        await expiry.trim_log(store)
        return min(_MINUTE, store.log_seconds / 4)

    async def sweep_uploads() -> float:
        sweeper.remove_abandoned_uploads(store)
        return sweeper.DAY_SECONDS

    async def sweep_blobs() -> float:
        await sweeper.report_unknown_blobs(store)
        return sweeper.DAY_SECONDS

    async def notice_revocations() -> float:
        await authenticator.end_revoked_calls()  # Another daemon may have revoked a token.
        return 1

    async def expire() -> float:
        ttl = settings.default_ttl_seconds
        # Each run reads every thread, so it waits long enough for several to come due together.
        return max(await expiry.expire_by_default(store, ttl), min(ttl / 10, 10 * _MINUTE))

    async def tend() -> None:
        if store.peers:
            log.info("this daemon now runs the fleet's background jobs")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_after_commits(store, collect, _COLLECT_SECONDS))
            tasks.create_task(_after_commits(store, fire_timers, _TIMER_SECONDS))
            for job in (forget, sweep_blobs):
                tasks.create_task(_repeat(job))

    jobs = [_alone(store, "the background jobs", tend), _repeat(sweep_uploads)]
    if settings.network:
        jobs.append(_repeat(notice_revocations))
    if settings.default_ttl_seconds:
        jobs.append(_alone(store, "expiry by default_ttl", partial(_repeat, expire)))
    return jobs


async def _alone(store: Store, duty: str, work: Callable[[], Awaitable[None]]) -> None:
    await (store.peers.alone(duty, work) if store.peers else work())


async def _repeat(job: Job) -> None:
    while True:
        seconds = await _attempt(job)
        await asyncio.sleep(seconds)


async def _after_commits(store: Store, job: Job, poll: float) -> None:
    with store.subscribe(to_peers=False) as woken:
        while True:
            woken.clear()
            seconds = await _attempt(job)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, poll) if store.peers else seconds):
                    await woken.wait()
                await asyncio.sleep(_PAUSE_SECONDS)


async def _attempt(job: Job) -> float:
    try:
        return await job()
    except Error as error:
        log.warning("the job %s failed, and will be tried again: %s", job.__name__, error)
    except Exception:
        log.exception("the job %s failed, and will be tried again", job.__name__)
    await asyncio.sleep(_RETRY_SECONDS)
    return 0
