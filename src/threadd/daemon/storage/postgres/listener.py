"""The one connection that listens. It brings log entries and messages in the order they happened.

The daemon's interests are written through the same connection, and last as long as it does. So
the daemon cannot miss an entry without knowing that it may have.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Callable, Sequence

from threadd.common.errors import Error, InvalidInput
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.fleet import Member
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.bus import Bus
from threadd.daemon.storage.postgres.connections import (
    BigintArray,
    Connection,
    Pool,
    connect,
    is_pooled,
    map_errors,
)
from threadd.daemon.storage.postgres.interests import Interests

log = logging.getLogger(__name__)

# A notification is the positions of new entries, a head that the daemon sent to itself to learn
# that none is under way, or else a piece of a message.
_POSITIONS, _HEAD = re.compile(r"e(\d{1,18}( \d{1,18})*)"), re.compile(r"h(\d{1,18})")
_SEND_HEAD = "select pg_notify(threadd.channel($1), 'h' || head) from threadd.log_ends"
# The server drops the connection of a machine that has vanished, and so its interests.
_ATTEND = """
    select threadd.channel($1), pg_advisory_lock_shared(1953002085, threadd.presence($1)),
        set_config('tcp_keepalives_idle', '10', false),
        set_config('tcp_keepalives_interval', '5', false),
        set_config('idle_session_timeout', '0', false)
"""
# A reconnection reads the log from the last head that was heard, so that must not be old.
_HEAD_SECONDS = 10
# How long `heard` gives a notification that may be under way, before it asks for the head.
_UNDER_WAY_SECONDS = 0.01
_RETRY_SECONDS = 0.25
_PROBE_SECONDS = 5
_PAGE = 2000
_AT = "select * from threadd.log where position = any ($1) order by position"
# If the log was trimmed past $1, an empty entry comes first. It tells watchers that this daemon may
# have missed some.
_BETWEEN = f"""
    select * from threadd.log where position > $1::bigint and position <= $2::bigint
    union all
    select $1::bigint, '', '' from threadd.log_ends where floor > $1::bigint
    order by position limit {_PAGE}
"""


class Listener:
    def __init__(
        self,
        pool: Pool,
        direct: Pool,
        bus: Bus,
        announce: Callable[[Sequence[LogEntry]], None],
        position: int,
    ) -> None:
        """`direct` gives the connection to listen on."""
        self._pool, self._direct, self._bus, self._announce = pool, direct, bus, announce
        self._position = position
        self._moved, self._woken = asyncio.Event(), asyncio.Event()
        self._notices: list[str] = []
        self._head_due = self._removals_due = 0.0
        self.interests = Interests(bus.id, self._woken.set)
        self.member: Member | None = None
        self.is_lost = False

    async def heard(self, position: int) -> None:
        while self._position < position:
            alarm = asyncio.get_running_loop().call_later(_UNDER_WAY_SECONDS, self._ask_for_head)
            try:
                await self._moved.wait()
            finally:
                alarm.cancel()

    def tick(self) -> None:
        """Call this about once a second."""
        self._woken.set()

    async def run(self) -> None:
        while True:
            try:
                async with self._direct.connection() as connection:
                    try:
                        await self._attend(connection)
                        await self._follow(connection)
                    finally:
                        await connection.raw.close()
            except Error as error:
                if not self.is_lost:
                    log.warning("%s; trying until it is back", error)
            except Exception:
                log.exception("listening to the database failed, and will be tried again")
            self.is_lost = True
            self.interests.go_offline()
            self._pool.drop_idle()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _attend(self, connection: Connection) -> None:
        self._notices.clear()
        connection.raw.add_notify_handler(lambda notice: self._notices.append(notice.payload))
        await connection.raw.execute(f"listen {await connection.value(_ATTEND, self._bus.id)}")
        await self.interests.store(connection, anew=True)
        if self.is_lost:
            # The database may have lost its last commits, so watchers must check their cursors.
            self._announce([LogEntry(self._position, b"", b"")])
        await self._catch_up(await connection.value("select head from threadd.log_ends"))
        if self.is_lost:
            log.info("the database is back")
            self.is_lost = False
            if self.member:
                self.member.reconnected()

    async def _catch_up(self, head: int) -> None:
        """Read the table, since no notification was kept while nothing listened."""
        while self._position < head:
            rows = await self._pool.query(_BETWEEN, self._position, head)
            entries = (LogEntry(*row) for row in rows)
            self._announce([e for e in entries if not e.payload or self.interests.cover(e)])
            self._reach(rows[-1][0] if len(rows) == _PAGE else head)

    async def _follow(self, connection: Connection) -> None:
        interests = self.interests
        while True:
            self._woken.clear()
            now = time.monotonic()
            wants_head = now >= self._head_due
            # Removals wait, because a subject is often followed again at once.
            is_due = wants_head or (interests.has_removals and now >= self._removals_due)
            if is_due or interests.has_additions:
                self._removals_due = now + 1
                await interests.store(connection)
            if wants_head:
                self._head_due = now + _HEAD_SECONDS
                await connection.query(_SEND_HEAD, self._bus.id)
            await self._deliver()
            await self._wait(connection)

    async def _wait(self, connection: Connection) -> None:
        """psycopg's own way to wait for notifications would keep statements off the connection."""
        loop, libpq = asyncio.get_running_loop(), connection.raw.pgconn
        loop.add_reader(socket := libpq.socket, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            loop.remove_reader(socket)
        libpq.consume_input()
        while notice := libpq.notifies():
            self._notices.append(notice.extra.decode(errors="replace"))

    async def _deliver(self) -> None:
        notices, self._notices = self._notices, []
        positions: list[int] = []
        for notice in notices:
            if found := _POSITIONS.fullmatch(notice):
                positions += map(int, found[1].split())
                continue
            await self._advance(positions)
            positions = []
            if found := _HEAD.fullmatch(notice):
                self._reach(int(found[1]))
            else:
                self._bus.receive_piece(notice)
        await self._advance(positions)

    async def _advance(self, positions: list[int]) -> None:
        positions = [position for position in positions if position > self._position]
        for start in range(0, len(positions), _PAGE):
            page = BigintArray(positions[start : start + _PAGE])
            entries = [LogEntry(*row) for row in await self._pool.query(_AT, page)]
            if any(entry.topic in self.interests for entry in entries):
                await self._bus.catch_up()  # An entry may end a draft whose deltas are under way.
            if len(entries) < len(page):  # The first were trimmed.
                entries.insert(0, LogEntry(self._position, b"", b""))
            self._announce(entries)
            self._reach(page[-1])

    def _reach(self, position: int) -> None:
        if position > self._position:
            self._position = position
            if self.member:
                self.member.reached(position)
        self._moved.set()
        self._moved.clear()

    def _ask_for_head(self) -> None:
        self._head_due = 0
        self._woken.set()


def check(address: Address, direct: Address, store_id: bytes) -> None:
    """Refuse an address to listen on at which no notification would ever arrive."""
    with map_errors(), connect(direct) as listening:
        [(is_store,)] = listening.execute("select to_regclass('threadd.store') is not null")
        if not is_store or listening.execute("select id from threadd.store").fetchall() != [
            (store_id,)
        ]:
            raise InvalidInput(f"--store-direct {direct.name} is not the database of --store")
        if not is_pooled(listening):
            return
        # A pooler in session mode will do.
        listening.execute(f"listen {(channel := 'threadd_probe_' + secrets.token_hex(8))}")
        with connect(address) as sender:
            sender.execute(f"notify {channel}")
        arrived = list(listening.notifies(timeout=_PROBE_SECONDS, stop_after=1))
        listening.execute(f"unlisten {channel}")
    if not arrived:
        raise InvalidInput(
            f"{direct.name} passes on no notifications, as with a pooler in transaction mode; give"
            " --store-direct the URL of the database itself, for the one connection that listens"
        )
