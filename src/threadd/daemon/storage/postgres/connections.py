"""Connections to the database, and the translation of its errors into threadd's."""

import os
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors, postgres, pq
from psycopg.adapt import AdaptersMap, Dumper

from threadd.common.errors import Error, Reason, Unavailable, failure
from threadd.daemon.storage import disk
from threadd.daemon.storage.postgres.address import Address

Rows = list[tuple[Any, ...]]

# Every statement is an index look-up, so other plans are turned off: one that was cached while the
# tables were small would stay.
STATEMENT_SETTINGS = (
    "plan_cache_mode = force_generic_plan",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "jit = off",
    "max_parallel_workers_per_gather = 0",
    "lock_timeout = 0",
)
# The idle timeout disconnects a daemon that freezes holding locks.
_TIMEOUTS = ("statement_timeout = 0", "idle_in_transaction_session_timeout = '10s'")
# A pooler may run each transaction in another session, so a connection through one has no settings
# and no prepared statements. Functions and transactions set what they need themselves.
_FOR_SESSION = "; ".join(
    f"set {setting}"
    for setting in (
        "default_transaction_isolation = 'read committed'",
        *STATEMENT_SETTINGS,
        *_TIMEOUTS,
    )
)
_FOR_TRANSACTION = "; ".join(f"set local {setting}" for setting in _TIMEOUTS)
_ARRAY_HEADER = struct.Struct(">5i")


class ByteaArray(list[bytes]):
    """A bytea[]. psycopg's own adapter for lists costs more than the rest of a write."""


class BigintArray(list[int]):
    """A bigint[]."""


class _ByteaArrayDumper(Dumper):
    format = pq.Format.BINARY
    oid = postgres.types["bytea"].array_oid
    _element = postgres.types["bytea"].oid

    def dump(self, obj: ByteaArray) -> bytes:
        header = _ARRAY_HEADER.pack(1, 0, self._element, len(obj), 1)
        return b"".join([header, *[len(item).to_bytes(4) + item for item in obj]])


class _BigintArrayDumper(Dumper):
    format = pq.Format.BINARY
    oid = postgres.types["int8"].array_oid
    _element = postgres.types["int8"].oid

    def dump(self, obj: BigintArray) -> bytes:
        header = _ARRAY_HEADER.pack(1, 0, self._element, len(obj), 1)
        return b"\0\0\0\x08".join([header, *[item.to_bytes(8) for item in obj]])


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(ByteaArray, _ByteaArrayDumper)
_ADAPTERS.register_dumper(BigintArray, _BigintArrayDumper)


def connect(address: Address) -> psycopg.Connection[Any]:
    """A blocking connection, for setting up and for other processes."""
    connection = psycopg.connect(
        autocommit=True, context=_ADAPTERS, cursor_factory=psycopg.RawCursor, **address.options
    )
    [(pid,)] = connection.execute("select pg_backend_pid()")
    _note_pooler(connection, pid)
    if not is_pooled(connection):
        connection.execute(_FOR_SESSION)
    return connection


def is_pooled(connection: psycopg.BaseConnection[Any]) -> bool:
    return connection.prepare_threshold is None


def _note_pooler(connection: psycopg.BaseConnection[Any], server_pid: int) -> None:
    """A pooler greets a client with a process id of its own making."""
    if connection.info.backend_pid != server_pid:
        connection.prepare_threshold = None


class Connection:
    def __init__(self, raw: psycopg.AsyncConnection[Any]) -> None:
        self.raw = raw
        self._cursor = psycopg.AsyncRawCursor(raw)

    async def begin(self, isolation: str = "read committed") -> None:
        statement = f"begin isolation level {isolation}"
        if is_pooled(self.raw):
            await self._cursor.execute(f"{statement}; {_FOR_TRANSACTION}")
        else:
            await self.query(statement)

    async def query(self, statement: str, *values: Any) -> Rows:
        cursor = await self._cursor.execute(statement, values, prepare=True, binary=True)
        return [] if cursor.rownumber is None else await cursor.fetchall()

    async def value(self, statement: str, *values: Any) -> Any:
        return (await self.query(statement, *values))[0][0]


class Pool:
    """Opens connections as they are needed; each caller limits how many it takes at once.

    Unlike psycopg_pool, it fails at once while the database is down, and has no back-off.
    """

    def __init__(self, address: Address, store_id: bytes) -> None:
        self._address, self._store_id = address, store_id
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._closed = False

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with map_errors():
            connection = self._idle.pop() if self._idle else await self._open()
            self._busy.add(connection)
            try:
                yield connection
            finally:
                self._busy.remove(connection)
                raw = connection.raw
                if raw.broken:
                    self.drop_idle()  # The idle connections lead to the same failed server.
                if raw.pgconn.transaction_status == pq.TransactionStatus.IDLE and not self._closed:
                    self._idle.append(connection)
                else:
                    raw.pgconn.finish()

    async def query(self, statement: str, *values: Any) -> Rows:
        async with self.connection() as connection:
            return await connection.query(statement, *values)

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().raw.pgconn.finish()

    def abort(self) -> None:
        """Fail every running statement, by shutting down its socket.

        Cancelling would not do: a commit that waits for a standby answers a cancel with success.
        """
        self.drop_idle()
        for connection in self._busy:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(connection.raw.fileno())) as channel,
            ):
                channel.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed = True
        self.abort()

    async def _open(self) -> Connection:
        if self._closed:
            raise Unavailable("the daemon is stopping")
        raw = await psycopg.AsyncConnection.connect(
            autocommit=True, context=_ADAPTERS, **self._address.options
        )
        try:
            cursor = await raw.execute("select id, pg_backend_pid() from threadd.store")
            [(store_id, pid)] = await cursor.fetchall()
            if store_id != self._store_id:
                raise Unavailable("the database now holds another store; restart the daemon")
            _note_pooler(raw, pid)
            if not is_pooled(raw):
                await raw.execute(_FOR_SESSION)
        except BaseException:
            raw.pgconn.finish()
            raise
        return Connection(raw)


@contextmanager
def map_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise _translate(error) from None


def _translate(error: psycopg.Error) -> Error:
    # Only the primary message is used, because the detail and the context may quote stored content.
    cause = error.diag.message_primary or " ".join(str(error).partition("\n")[0].split())
    match error:
        case errors.DiskFull():
            return disk.disk_full()
        case errors.DataCorrupted() | errors.IndexCorrupted():
            return failure(Reason.DAMAGED, f"the database is damaged ({cause}); restore a backup")
        case errors.ProgramLimitExceeded():
            return failure(Reason.LIMIT_EXCEEDED, f"the write is too large for PostgreSQL: {cause}")
        case errors.InsufficientPrivilege():
            return Error(
                f"the database refused: {cause}; connect as the role that owns the schema threadd,"
                " or have that one grant what is missing"
            )
        case (
            psycopg.OperationalError()
            | errors.ReadOnlySqlTransaction()
            | errors.IdleInTransactionSessionTimeout()
        ):
            return Unavailable(f"the database is unavailable: {cause}")
    return Error(f"the database failed: {cause}")
