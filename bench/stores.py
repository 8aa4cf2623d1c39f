"""The stores behind the OpenAI Agents SDK's sessions, each durable and set up as its docs say."""

import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
)
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import lmdb
from agents.extensions.memory.redis_session import RedisSession
from agents.extensions.memory.sqlalchemy_session import SQLAlchemySession
from agents.memory import Session, SQLiteSession
from redis.asyncio import Redis
from sqlalchemy.ext.asyncio import create_async_engine

import threadd.aio
from bench import floor
from bench.lab import Lab, serving, settle
from threadd.integrations.openai_agents import ThreaddSession
from threadd.testing import Daemon

WRITERS = 32

Append = Callable[[list[Any]], Awaitable[object]]


Sessions = Callable[[str], Session]
# Opens a new connection to a store. It can be pickled, for use in another process.
Connect = Callable[[], AbstractAsyncContextManager[Sessions]]


class Store(NamedTuple):
    session: Sessions
    connect: Connect
    # Waits for background work, such as indexing, so that it cannot slow the next store's round.
    settle: Callable[[], None] = lambda: None


@asynccontextmanager
async def all_stores(lab: Lab) -> AsyncIterator[dict[str, Store]]:
    async with AsyncExitStack() as stack:
        sides = {"threadd": await stack.enter_async_context(in_threadd(lab))}
        yield sides | {name: await stack.enter_async_context(PEERS[name](lab)) for name in PEERS}


@asynccontextmanager
async def in_threadd(lab: Lab, *flags: str) -> AsyncIterator[Store]:
    with Daemon(lab.folder(), flags) as daemon:
        connect = partial(_threadd_sessions, daemon.address)
        async with connect() as session:
            yield Store(session, connect, lambda: settle(daemon))


@asynccontextmanager
async def in_sqlite(lab: Lab) -> AsyncIterator[Store]:
    """The SDK turns on the write-ahead log, and leaves `synchronous` at FULL."""
    connect = partial(_sqlite_sessions, lab.folder() / "sessions.db")
    async with connect() as session:
        yield Store(session, connect)


@asynccontextmanager
async def in_postgres(lab: Lab) -> AsyncIterator[Store]:
    url = lab.postgres.fresh_database().replace("postgresql:", "postgresql+asyncpg:")
    connect = partial(_postgres_sessions, url)
    async with connect() as session:
        yield Store(session, connect)


@asynccontextmanager
async def in_redis(lab: Lab) -> AsyncIterator[Store]:
    async with Redis(unix_socket_path=lab.redis_socket) as client:
        await client.flushall()
    connect = partial(_redis_sessions, lab.redis_socket)
    async with connect() as session:
        yield Store(session, connect)


PEERS = {"SQLite": in_sqlite, "PostgreSQL": in_postgres, "Redis": in_redis}


@asynccontextmanager
async def _threadd_sessions(address: str) -> AsyncIterator[Sessions]:
    async with threadd.aio.connect(address) as db:
        yield lambda name: ThreaddSession(name, client=db)


@asynccontextmanager
async def _sqlite_sessions(file: Path) -> AsyncIterator[Sessions]:
    with ExitStack() as sessions:
        yield lambda name: sessions.enter_context(closing(SQLiteSession(name, file)))


@asynccontextmanager
async def _postgres_sessions(url: str) -> AsyncIterator[Sessions]:
    engine = create_async_engine(url, pool_size=WRITERS)
    try:
        await SQLAlchemySession("setup", engine=engine, create_tables=True).get_items()
        yield lambda name: SQLAlchemySession(name, engine=engine)
    finally:
        await engine.dispose()


@asynccontextmanager
async def _redis_sessions(socket: str) -> AsyncIterator[Sessions]:
    async with Redis(unix_socket_path=socket) as client:
        yield lambda name: RedisSession(name, redis_client=client)


@asynccontextmanager
async def empty_call(lab: Lab) -> AsyncIterator[Append]:
    socket = lab.folder() / "floor.sock"
    with serving([sys.executable, "-P", floor.__file__, str(socket)], socket):
        async with grpc.aio.insecure_channel(f"unix:{socket}") as channel:
            call: Any = channel.unary_unary(f"/{floor.SERVICE}/{floor.METHOD}")

            async def append(items: list[Any]) -> None:
                await call(b"")

            yield append


@asynccontextmanager
async def lmdb_commit(lab: Lab) -> AsyncIterator[Append]:
    numbers = count()
    with lmdb.open(str(lab.folder()), map_size=2**30) as environment:

        async def append(items: list[Any]) -> None:
            with environment.begin(write=True) as txn:
                txn.put(next(numbers).to_bytes(8), json.dumps(items).encode())

        yield append
