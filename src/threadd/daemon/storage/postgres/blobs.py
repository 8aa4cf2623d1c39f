"""The bytes of artifacts, in pieces in the database."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path

from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage import disk, keys
from threadd.daemon.storage.postgres.connections import Pool, Rows

_CONNECTIONS = 2
_KEEP = """
    insert into threadd.blobs values ($1, clock_timestamp())
    on conflict (sha256) do update set kept_at = excluded.kept_at
"""
# A stored piece that differs is damaged, so uploading the artifact again repairs it.
_KEEP_PIECE = """
    insert into threadd.blob_pieces as old values ($1, $2::integer, $3)
    on conflict (sha256, number) do update set content = excluded.content
    where old.content <> excluded.content
"""
_PIECE = "select content from threadd.blob_pieces where sha256 = $1 and number = $2::integer"
_OLDER = """
    select sha256 from threadd.blobs where kept_at <= clock_timestamp() - make_interval(secs => $1)
"""


class PostgresBlobs:
    """The blob store. One daemon may add a use of a blob while another discards it.

    So `discard` spares a blob that is in use, and a commit checks that its blobs still exist.
    """

    def __init__(self, pool: Pool, spool: Path) -> None:
        self._pool = pool
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self.spool = spool
        disk.make_directory(spool)

    async def keep(self, sha256: bytes, upload: Path) -> None:
        async with self._slots, self._pool.connection() as connection:
            await connection.query("begin")
            await connection.query(_KEEP, sha256)
            with upload.open("rb") as file:
                for number in count():
                    piece = await asyncio.to_thread(file.read, PAGE_BYTES)
                    await connection.query(_KEEP_PIECE, sha256, number, piece)
                    # A short piece marks the end, so an empty one is added if need be.
                    if len(piece) < PAGE_BYTES:
                        break
            await connection.query("commit")

    async def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        seen, held = hashlib.sha256(), b""
        for number in count():
            if not (rows := await self._query(_PIECE, sha256, number)):
                raise _damaged(sha256, "is missing")
            [(piece,)] = rows
            seen.update(piece)
            # The last piece is held back until the checksum has passed.
            if held and piece:
                yield held
            held = piece or held
            if len(piece) < PAGE_BYTES:
                break
        if seen.digest() != sha256:
            raise _damaged(sha256, "fails its checksum")
        yield held

    async def discard(self, sha256: bytes) -> None:
        uses = keys.blob_uses(sha256)
        await self._query("select threadd.discard($1, $2, $3)", sha256, uses, keys.past(uses))

    async def older_than(self, seconds: float) -> list[bytes]:
        return [sha256 for (sha256,) in await self._query(_OLDER, float(seconds))]

    async def _query(self, statement: str, *values: object) -> Rows:
        async with self._slots:
            return await self._pool.query(statement, *values)


def _damaged(sha256: bytes, problem: str) -> Error:
    return failure(
        Reason.DAMAGED,
        f"the artifact's content {sha256.hex()} {problem}; put it again, or restore a backup",
    )
