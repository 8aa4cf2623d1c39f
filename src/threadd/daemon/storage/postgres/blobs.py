"""The bytes of artifacts: in pieces in the database, or as objects in a bucket."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from threadd.common.errors import Error, Reason, Unavailable
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import checksums, disk, keys
from threadd.daemon.storage.engine import Progress
from threadd.daemon.storage.placement import Missing, Placement
from threadd.daemon.storage.postgres import objects
from threadd.daemon.storage.postgres.connections import Connection, Pool, Rows

_CONNECTIONS = 2
_MOVED_AT_ONCE = 4
# Whatever changes where a blob's bytes are first locks its row, with one of these two.
_KEEP = """
    insert into threadd.blobs values ($1, clock_timestamp())
    on conflict (sha256) do update set kept_at = excluded.kept_at returning true
"""
_TOUCH = "update threadd.blobs set kept_at = clock_timestamp() where sha256 = $1 returning true"
# A stored piece that differs is damaged, so uploading the artifact again repairs it.
_KEEP_PIECE = """
    insert into threadd.blob_pieces as old values ($1, $2::integer, $3)
    on conflict (sha256, number) do update set content = excluded.content
    where old.content <> excluded.content
"""
_DROP_PIECES = "delete from threadd.blob_pieces where sha256 = $1"
_LIVE_OBJECT = "select name from threadd.objects where sha256 = $1 and state = 'live'"
_KEEP_OBJECT = """
    update threadd.objects set state = 'live' where name = $1 and state = 'uploading' returning true
"""
_DROP_OBJECTS = """
    update threadd.objects set state = 'dead' where sha256 = $1 and state = 'live' and name <> $2
"""
# This takes one state at a time. Otherwise, after waiting for an upload to commit, it would see the
# object as live, but not yet see the blob's row.
_DROP_OBJECTS_IF_DISCARDED = """
    update threadd.objects set state = 'dead'
    where sha256 = $1 and state = $2 and not exists (select from threadd.blobs where sha256 = $1)
"""
# One statement looks in both places, so it finds a blob that is being moved.
_PIECE_OR_OBJECT = f"""
    select (select content from threadd.blob_pieces where sha256 = $1 and number = $2::integer),
        ({_LIVE_OBJECT}), {objects.URL}
"""
_OLDER = """
    select sha256 from threadd.blobs where kept_at <= clock_timestamp() - make_interval(secs => $1)
"""
_IN_DATABASE = "select sha256 from threadd.blob_pieces where number = 0"
_IN_BUCKET = "select sha256 from threadd.objects where state = 'live'"


class PostgresBlobs:
    """The blob store. One daemon may add a use of a blob while another discards it.

    So `discard` spares a blob that is in use, and a commit checks that its blobs still exist.
    """

    def __init__(self, pool: Pool, spool: Path) -> None:
        self._pool = pool
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._objects = objects.Objects(self._query)
        self._placement = Placement()
        self.spool = spool
        disk.make_directory(spool)

    async def place(self, placement: Placement, store_id: bytes) -> None:
        self._placement = placement
        await self._objects.open(placement, store_id)

    async def keep(self, sha256: bytes, upload: Path) -> None:
        if self._placement.in_bucket and await self._has_sound_object(sha256):
            return
        with upload.open("rb") as file:
            if not await self._store(sha256, file, _KEEP):
                raise Unavailable("the artifact's bytes were discarded meanwhile; put it again")

    def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        return checksums.checked(self._pieces(sha256), sha256, "content")

    async def discard(self, sha256: bytes) -> None:
        uses = keys.blob_uses(sha256)
        async with self._transaction() as connection:
            discard = "select threadd.discard($1, $2, $3)"
            await connection.query(discard, sha256, uses, keys.past(uses))
            for state in ("uploading", "live"):
                await connection.query(_DROP_OBJECTS_IF_DISCARDED, sha256, state)
        await self._objects.erase_dead(sha256)

    async def older_than(self, seconds: float) -> list[bytes]:
        return [sha256 for (sha256,) in await self._query(_OLDER, float(seconds))]

    async def settle(self, begin: Callable[[str], Progress]) -> None:
        bucket, in_bucket = self._placement
        if bucket and (misplaced := await self._query(_IN_DATABASE if in_bucket else _IN_BUCKET)):
            progress = begin(f"moving artifacts to the {'bucket' if in_bucket else 'database'}")
            for start in range(0, len(misplaced), _MOVED_AT_ONCE):
                progress(start, len(misplaced))
                some = misplaced[start : start + _MOVED_AT_ONCE]
                await asyncio.gather(*(self._move(sha256) for (sha256,) in some))
        await self._objects.erase_unused(is_leaving=bucket is not None and not in_bucket)

    async def _pieces(self, sha256: bytes) -> AsyncGenerator[bytes]:
        """A blob may be moved while it is read. The pieces are of one size in both places."""
        number, missing = 0, None
        while True:
            [(piece, name, url)] = await self._query(_PIECE_OR_OBJECT, sha256, number)
            if piece is not None:
                yield piece
                if len(piece) < PAGE_BYTES:
                    return
                number += 1
            elif name in (None, missing):
                raise checksums.damaged(sha256, "content", "is missing")
            else:
                with suppress(Missing):
                    async with aclosing(self._objects.read(name, url, number * PAGE_BYTES)) as rest:
                        async for piece in rest:
                            yield piece
                            number += 1
                    return
                missing = name

    async def _has_sound_object(self, sha256: bytes) -> bool:
        """The object is read, so that uploading the artifact again repairs it."""
        if not await self._query(_LIVE_OBJECT, sha256):
            return False
        with _unless_damaged():
            async for _ in self.read(sha256):
                pass
            return bool(await self._query(_TOUCH, sha256))
        return False

    async def _move(self, sha256: bytes) -> None:
        """A damaged blob stays where it is, for `verify` to report."""
        with (
            _unless_damaged(),
            disk.naming_a_full_disk(),
            tempfile.TemporaryFile(dir=self.spool) as file,
        ):
            async for piece in self.read(sha256):
                await asyncio.to_thread(file.write, piece)
            await self._store(sha256, file, _TOUCH)

    async def _store(self, sha256: bytes, file: IO[bytes], lock: str) -> bool:
        """Make the file the blob's only copy. Return False if the blob was discarded meanwhile."""
        store = self._store_object if self._placement.in_bucket else self._store_pieces
        is_stored = await store(sha256, file, lock)
        with suppress(Unavailable):  # What is left goes with the blob, or at the next compaction.
            await self._objects.erase_dead(sha256)
        return is_stored

    async def _store_object(self, sha256: bytes, file: IO[bytes], lock: str) -> bool:
        name = await self._objects.upload(sha256, file)
        crash_point("after_object_upload")
        with suppress(_Discarded):
            async with self._transaction() as connection:
                if not (
                    await connection.query(lock, sha256)
                    and await connection.query(_KEEP_OBJECT, name)
                ):
                    raise _Discarded
                await connection.query(_DROP_OBJECTS, sha256, name)
                await connection.query(_DROP_PIECES, sha256)
            return True
        await self._objects.condemn(name, sha256)
        return False

    async def _store_pieces(self, sha256: bytes, file: IO[bytes], lock: str) -> bool:
        file.seek(0)
        async with self._transaction() as connection:
            if not await connection.query(lock, sha256):
                return False
            for number in count():
                piece = await asyncio.to_thread(file.read, PAGE_BYTES)
                await connection.query(_KEEP_PIECE, sha256, number, piece)
                # A short piece marks the end, so an empty one is added if need be.
                if len(piece) < PAGE_BYTES:
                    break
            await connection.query(_DROP_OBJECTS, sha256, "")
        return True

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[Connection]:
        """If the block raises, the pool closes the connection, which rolls back."""
        async with self._slots, self._pool.connection() as connection:
            await connection.begin()
            yield connection
            await connection.query("commit")

    async def _query(self, statement: str, *values: object) -> Rows:
        async with self._slots:
            return await self._pool.query(statement, *values)


class _Discarded(Exception):
    """Rolls back the storing of a blob that the collector has taken."""


@contextmanager
def _unless_damaged() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
