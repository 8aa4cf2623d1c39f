"""The roster, in a table of its own."""

import asyncio

from threadd.daemon.storage.postgres.connections import Pool, Rows
from threadd.daemon.storage.roster import Searcher

_ENROL = """
    with enrolled as (
        insert into threadd.roster
        values ($1, clock_timestamp() + make_interval(secs => $2), $3::text, $4::bytea)
        on conflict (digest) do update set
            expires_at = excluded.expires_at,
            address = excluded.address, certificate = excluded.certificate
    )
    select address, certificate from threadd.roster
    where digest <> $1 and address is not null and expires_at > clock_timestamp()
"""
_HAS = "select true from threadd.roster where digest = $1 and expires_at > clock_timestamp()"


class PostgresRoster:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # However many searches come at once, the roster takes one connection.
        self._turn = asyncio.Lock()

    async def enrol(self, digest: bytes, seconds: float, own: Searcher | None) -> list[Searcher]:
        rows = await self._query(_ENROL, digest, float(seconds), *(own or (None, None)))
        return [Searcher(*row) for row in rows]

    async def has(self, digest: bytes) -> bool:
        return bool(await self._query(_HAS, digest))

    async def leave(self, digest: bytes) -> None:
        await self._query("delete from threadd.roster where digest = $1", digest)

    async def _query(self, statement: str, *values: object) -> Rows:
        async with self._turn:
            return await self._pool.query(statement, *values)
