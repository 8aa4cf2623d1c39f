"""Hearing of every daemon's commits and messages, in the order in which they happened."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from threadd.errors import Error
from threadd.storage.engine import LogEntry
from threadd.storage.postgres_engine import bus
from threadd.storage.postgres_engine.bus import Bus
from threadd.storage.postgres_engine.connections import Connection, Pool
from threadd.storage.postgres_engine.placing import Placer

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1
# A server that says nothing for this long counts as down.
_SILENCE_SECONDS = 15
_RETRY_SECONDS = 0.25
_PAGE = 2000
_ENTRIES = f"""
    select * from threadd.log where position > $1::bigint and position <= $2::bigint
    order by position limit {_PAGE}
"""


class Listener:
    def __init__(
        self, pool: Pool, placer: Placer, peers: Bus, announce: Callable[[Sequence[LogEntry]], None]
    ) -> None:
        self._pool, self._placer, self._bus, self._announce = pool, placer, peers, announce
        self._position: int | None = None
        self._moved = asyncio.Event()

    async def heard(self, position: int) -> None:
        while self._position is None or self._position < position:
            await self._moved.wait()

    async def run(self) -> None:
        was_lost = False
        while True:
            try:
                async with self._pool.connection() as connection:
                    try:
                        await connection.raw.execute(f"listen threadd_log; listen {bus.CHANNEL}")
                        if was_lost:
                            log.info("the database is back")
                        was_lost = False
                        await self._follow(connection)
                    finally:
                        await connection.raw.close()
            except Error as error:
                if not was_lost:
                    log.warning("%s; trying until it is back", error)
                was_lost = True
            except Exception:
                log.exception("listening to the database failed, and will be tried again")
            self._pool.drop_idle()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self, connection: Connection) -> None:
        await self._advance(await connection.value("select head from threadd.log_ends"))
        self._announce([])
        await self._bus.greet()
        loop = asyncio.get_running_loop()
        beat_at = loop.time()
        while True:
            if loop.time() >= beat_at:
                # A daemon may have died between a commit and placing it.
                self._placer.due.set()
                await self._beat(connection)
                beat_at = loop.time() + _HEARTBEAT_SECONDS
            head = 0
            notices = connection.raw.notifies(timeout=max(0, beat_at - loop.time()), stop_after=1)
            for notice in [notice async for notice in notices]:
                if notice.channel == bus.CHANNEL:
                    await self._advance(head)
                    await self._bus.receive(notice.payload)
                elif notice.payload.isdecimal():
                    head = int(notice.payload)
            await self._advance(head)

    async def _beat(self, connection: Connection) -> None:
        alarm = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._pool.cut)
        try:
            await connection.query("select")
        finally:
            alarm.cancel()

    async def _advance(self, head: int) -> None:
        """Announce the entries up to `head`, which makes up for any notification that was lost."""
        if self._position is None:
            self._move(head)
        while self._position is not None and self._position < head:
            rows = await self._pool.query(_ENTRIES, self._position, head)
            self._announce([LogEntry(*row) for row in rows])
            self._move(rows[-1][0] if len(rows) == _PAGE else head)

    def _move(self, position: int) -> None:
        self._position = position
        self._moved.set()
        self._moved.clear()
