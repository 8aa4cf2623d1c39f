"""Receives every daemon's commits and messages through LISTEN, in the order they happened."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from threadd.common.errors import Error
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.postgres import bus
from threadd.daemon.storage.postgres.bus import Bus
from threadd.daemon.storage.postgres.connections import Connection, Pool
from threadd.daemon.storage.postgres.sequencer import Sequencer

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1
# A server that says nothing for this long counts as down.
_SILENCE_SECONDS = 15
_RETRY_SECONDS = 0.25
_PAGE = 2000
# If the log was trimmed past $1, an empty entry comes first. It tells watchers that this daemon may
# have missed some.
_ENTRIES = f"""
    select * from threadd.log where position > $1::bigint and position <= $2::bigint
    union all
    select $1::bigint, '', '' from threadd.log_ends where floor > $1::bigint
    order by position limit {_PAGE}
"""


class Listener:
    def __init__(
        self, pool: Pool, peers: Bus, announce: Callable[[Sequence[LogEntry]], None], position: int
    ) -> None:
        self._pool, self._bus, self._announce = pool, peers, announce
        self._position = position
        self._moved = asyncio.Event()
        self._was_lost = False

    async def heard(self, position: int) -> None:
        while self._position < position:
            await self._moved.wait()

    async def run(self) -> None:
        while True:
            try:
                async with self._pool.connection() as connection:
                    try:
                        await self._follow(connection)
                    finally:
                        await connection.raw.close()
            except Error as error:
                if not self._was_lost:
                    log.warning("%s; trying until it is back", error)
                self._was_lost = True
            except Exception:
                log.exception("listening to the database failed, and will be tried again")
            self._pool.drop_idle()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self, connection: Connection) -> None:
        await connection.raw.execute(f"listen threadd_log; listen {bus.CHANNEL}")
        if self._was_lost:
            log.info("the database is back")
            # It may have lost its last commits, so watchers must check their cursors.
            self._announce([LogEntry(self._position, b"", b"")])
        self._was_lost = False
        # Catch up from the table, since notifications sent while disconnected are lost.
        await self._advance(await connection.value("select head from threadd.log_ends"))
        await self._bus.greet()
        while True:
            head = 0
            for notice in [notice async for notice in connection.raw.notifies(stop_after=1)]:
                if notice.channel == bus.CHANNEL:
                    await self._advance(head)
                    await self._bus.receive(notice.payload)
                elif notice.payload.isdecimal():
                    head = int(notice.payload)
            await self._advance(head)

    async def _advance(self, head: int) -> None:
        while self._position < head:
            rows = await self._pool.query(_ENTRIES, self._position, head)
            self._announce([LogEntry(*row) for row in rows])
            self._position = rows[-1][0] if len(rows) == _PAGE else head
            self._moved.set()
            self._moved.clear()


async def heartbeat(pool: Pool, sequencer: Sequencer) -> None:
    """Ping the server, and fail the calls that wait for it if it has frozen."""
    while True:
        sequencer.due.set()  # Another daemon may have died before sequencing its last commit.
        alarm = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, pool.abort)
        try:
            with suppress(Error):
                await pool.query("select")
        finally:
            alarm.cancel()
        await asyncio.sleep(_HEARTBEAT_SECONDS)
