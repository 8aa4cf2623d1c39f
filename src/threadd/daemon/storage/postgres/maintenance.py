"""Work on the whole database: snapshots for other processes, and compaction."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors

from threadd.common.errors import Error, Unavailable
from threadd.common.limits import MIB
from threadd.daemon.storage import fibers
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Progress, Reader
from threadd.daemon.storage.postgres import read_groups
from threadd.daemon.storage.postgres.address import Address
from threadd.daemon.storage.postgres.cache import FetchCache
from threadd.daemon.storage.postgres.connections import Connection, Pool, connect, map_errors
from threadd.daemon.storage.postgres.reader import PostgresReader

SIZE = """
    select sum(pg_total_relation_size(oid))::bigint from pg_class
    where relnamespace = 'threadd'::regnamespace and relkind = 'r'
"""
_TABLES = ("pairs", "log", "unplaced", "blobs", "blob_pieces")
# Whether any snapshot, including a standby's, is old enough to see rows deleted before $1.
_OLDER_SNAPSHOTS = """
    select exists (
        select from pg_stat_activity
        where (datname = current_database() or datname is null) and pid <> pg_backend_pid()
            and age(backend_xmin) >= age($1::text::xid8::xid)
    ) or exists (
        select from pg_replication_slots where age(xmin) >= age($1::text::xid8::xid)
    ) or age(pg_snapshot_xmin(pg_current_snapshot())::xid) > age($1::text::xid8::xid)
"""
_IS_OWNER = """
    select pg_has_role(relowner, 'usage') from pg_class where oid = 'threadd.pairs'::regclass
"""
_WAIT_SECONDS = 60


class _BlockingCache(FetchCache):
    """Fetches without the event loop. It may read the whole store, so it is emptied as it fills."""

    _KEPT_BYTES, _KEPT_FETCHES = 64 * MIB, 256

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__(Clock())
        self._connection = connection
        self._fetches = self._forgotten_bytes = 0

    def pace(self) -> None:
        """No other call shares this process."""

    def wait(self) -> None:
        if fibers.in_fiber():
            return super().wait()
        self._fetches += 1
        kept = self.fetched_bytes - self._forgotten_bytes
        if kept > self._KEPT_BYTES or self._fetches > self._KEPT_FETCHES:
            self._fetches, self._forgotten_bytes = 0, self.fetched_bytes
            self.forget()
        for statement, values, take in self.fetches():
            take(self._connection.execute(statement, values, prepare=True, binary=True).fetchall())


@contextmanager
def read_snapshot(address: Address) -> Iterator[Reader]:
    with map_errors(), connect(address) as connection:
        connection.execute("set idle_in_transaction_session_timeout = 0")
        connection.execute(read_groups.BEGIN)
        connection.execute("select from threadd.store")  # The first query fixes the snapshot.
        yield PostgresReader(_BlockingCache(connection))


async def compact(pool: Pool, progress: Progress) -> None:
    """A plain VACUUM leaves the bytes of dead rows in their pages, so each table is rewritten."""
    async with pool.connection() as connection:
        # For any other role, VACUUM would skip the table with only a warning.
        if not await connection.value(_IS_OWNER):
            raise Error("only the role that owns threadd's tables can compact them; connect as it")
        await _wait_for_older_snapshots(connection)
        try:
            # Calls queue behind a VACUUM that waits for its lock, so it does not wait long.
            await connection.raw.execute("set lock_timeout = '500ms'")
            for done, table in enumerate(_TABLES):
                progress(done, len(_TABLES))
                await _rewrite(connection, table)
            # The old files are emptied even if this role may not force a checkpoint.
            with suppress(errors.InsufficientPrivilege):
                await connection.raw.execute("checkpoint")
        finally:
            await connection.raw.close()


async def _wait_for_older_snapshots(connection: Connection) -> None:
    """Wait, because VACUUM FULL keeps the deleted rows that an open transaction can still see."""
    now = await connection.value("select pg_current_xact_id()::text")
    for _ in range(10 * _WAIT_SECONDS):
        if not await connection.value(_OLDER_SNAPSHOTS, now):
            return
        await asyncio.sleep(0.1)
    raise _in_use()


async def _rewrite(connection: Connection, table: str) -> None:
    for _ in range(_WAIT_SECONDS):
        with suppress(errors.LockNotAvailable, errors.DeadlockDetected):
            await connection.raw.execute(f"vacuum full threadd.{table}")
            return
        await asyncio.sleep(0.5)
    raise _in_use()


def _in_use() -> Unavailable:
    return Unavailable(
        "a long transaction on the database, such as a backup, keeps deleted rows alive;"
        " compact again when it has ended"
    )
