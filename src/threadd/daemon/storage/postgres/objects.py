"""The store's objects in its bucket, and the table that lists them.

An object is listed before it is uploaded, so a crash leaves none unknown, and only what is listed
is ever erased. Its name is random and never reused, so erasing it cannot hit a later upload of the
same content, and no lock is held while the bucket is waited for. Its state is one of:

- `uploading`;
- `live`: it holds the bytes of its blob;
- `dead`: it is to be erased;
- `erased`: it stays listed for an hour from its upload, since a PUT that timed out may yet arrive.

A copy of the database lists the same objects, and cannot know which of them the original still
uses. So only the database that owns the bucket's folder erases any.
"""

import asyncio
import io
import logging
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import IO, TYPE_CHECKING

from threadd.common.errors import Error, Unavailable, importing_extra
from threadd.daemon.storage.placement import BucketUrl, Missing, Placement
from threadd.daemon.storage.postgres.connections import Rows

if TYPE_CHECKING:
    from threadd.daemon.storage.bucket import Bucket

log = logging.getLogger(__name__)

# An empty object, which tells the store's bucket from one of the same name on another server.
_MARKER = "store"
_START_SECONDS = 3
_ERASED_AT_ONCE = 8

URL = "(select url from threadd.bucket)"
_OWNED = "owner = threadd.this_database()"
_OWNED_BY_ANOTHER = f"select url from threadd.bucket where not {_OWNED}"
_CLAIM = """
    insert into threadd.bucket (url, owner) values ($1, threadd.this_database())
    on conflict (single) do update set single = true returning url
"""
_BEGIN = """
    insert into threadd.objects (name, sha256, state)
    select $1, $2, 'uploading' from threadd.bucket where url = $3 for share returning true
"""
# During a slow upload, the store may have forgotten the object, and even let go of the bucket.
_CONDEMN = f"""
    with claimed as ({_CLAIM})
    insert into threadd.objects (name, sha256, state) values ($2, $3, 'dead')
    on conflict (name) do update set sha256 = excluded.sha256, state = 'dead'
"""
_OVERDUE = "began_at < clock_timestamp() - interval '1 hour'"
# A blob's dead objects, and two that are due to be forgotten, so that those do not pile up.
_DUE = f"""
    select name, url from threadd.bucket, (
        select name from threadd.objects where sha256 = $1 and state = 'dead'
        union all
        (select name from threadd.objects where state = 'erased' and {_OVERDUE} limit 2)
    ) due where {_OWNED}
"""
_ABANDON = """
    update threadd.objects set state = 'dead'
    where state = 'uploading' and ($1 or began_at < clock_timestamp() - interval '1 day')
"""
_UNUSED = f"""
    select name, {URL} from threadd.objects where state in ('dead', 'erased') and name > $1
    order by name limit 1000
"""
_ERASED = f"""
    with forgotten as (delete from threadd.objects where name = $1 and {_OVERDUE} returning name)
    update threadd.objects set state = 'erased', sha256 = null
    where name = $1 and not exists (select from forgotten)
"""
# The lock waits for uploads that are being listed, and the statements after it see them.
_LEAVE = """
    do $$ begin
        perform from threadd.bucket for update;
        if not exists (select from threadd.objects where state <> 'erased') then
            delete from threadd.objects;
            delete from threadd.bucket;
        end if;
    end $$
"""


class Objects:
    def __init__(self, query: Callable[..., Awaitable[Rows]]) -> None:
        self._query = query
        self._bucket: Bucket | None = None
        self._has_seen_marker = False

    async def open(self, placement: Placement, store_id: bytes) -> None:
        """A bucket that is down stops a start only if the store has never used it."""
        if placement.bucket:
            self._bucket = await asyncio.to_thread(_connect, placement.bucket, store_id)
        if problem := await self._why_not_to_erase():
            log.warning("%s", problem)
        [(url,)] = await self._query(f"select {URL}")
        if url is not None:
            try:
                async with asyncio.timeout(_START_SECONDS):
                    await self._reach(url)
            except _WrongBucket:
                raise
            except (Unavailable, TimeoutError) as error:
                problem = str(error) or f"the bucket {url} does not answer"
                log.warning("%s; calls for artifacts will fail while that lasts", problem)
        elif placement.in_bucket:
            await self._claim()

    async def upload(self, sha256: bytes, file: IO[bytes]) -> str:
        """Return the name of a new object, for the caller to make live or to `condemn`."""
        assert self._bucket
        name, url = secrets.token_hex(16), str(self._bucket.url)
        while not await self._query(_BEGIN, name, sha256, url):
            await self._claim()
        try:
            await (await self._reach(url)).put(name, file)
        except Error:
            await self.condemn(name, sha256)
            raise
        return name

    async def read(self, name: str, url: str, offset: int) -> AsyncGenerator[bytes]:
        async with aclosing((await self._reach(url)).read(name, offset)) as pieces:
            async for piece in pieces:
                yield piece

    async def condemn(self, name: str, sha256: bytes) -> None:
        assert self._bucket
        await self._query(_CONDEMN, str(self._bucket.url), name, sha256)

    async def erase_dead(self, sha256: bytes) -> None:
        for name, url in await self._query(_DUE, sha256):
            await self._erase(name, url)

    async def erase_unused(self, *, is_leaving: bool) -> None:
        """With `is_leaving`, the store also lets go of its bucket, if nothing is left there."""
        await self._query(_ABANDON, is_leaving)
        after = ""
        while rows := await self._query(_UNUSED, after):
            if problem := await self._why_not_to_erase():
                raise Error(problem)
            for start in range(0, len(rows), _ERASED_AT_ONCE):
                some = rows[start : start + _ERASED_AT_ONCE]
                await asyncio.gather(*(self._erase(name, url) for name, url in some))
            after = rows[-1][0]
        if is_leaving:
            await self._query(_LEAVE)

    async def _why_not_to_erase(self) -> str | None:
        if not (rows := await self._query(_OWNED_BY_ANOTHER)):
            return None
        return (
            f"this database is a copy, or has moved, so it erases nothing from {rows[0][0]}."
            " If the original is still in use, give this one a copy of the bucket's folder. Once"
            f" no other database uses its folder, run `update threadd.bucket set {_OWNED}`"
        )

    async def _erase(self, name: str, url: str) -> None:
        await (await self._reach(url)).erase(name)
        await self._query(_ERASED, name)

    async def _claim(self) -> None:
        """Make this daemon's bucket the store's, unless the store has another."""
        assert self._bucket
        await self._bucket.put(_MARKER, io.BytesIO())
        [(url,)] = await self._query(_CLAIM, str(self._bucket.url))
        await self._reach(url)

    async def _reach(self, url: str) -> "Bucket":
        """The store's bucket. In any other, all would seem lost, and nothing would be erased."""
        if self._bucket is None or str(self._bucket.url) != url:
            raise _WrongBucket(
                f"the store keeps artifacts in {url}; start this daemon with --bucket {url}"
            )
        if not self._has_seen_marker:
            try:
                async for _ in self._bucket.read(_MARKER):
                    pass
            except Missing:
                raise _WrongBucket(
                    f"the bucket {url} lacks the store's object {self._bucket.key(_MARKER)};"
                    " does AWS_ENDPOINT_URL name the right server?"
                ) from None
            self._has_seen_marker = True
        return self._bucket


class _WrongBucket(Unavailable):
    """Another daemon may have the right one, so a client does well to try that."""


def _connect(url: BucketUrl, store_id: bytes) -> "Bucket":
    with importing_extra("--bucket", "s3"):
        from threadd.daemon.storage.bucket import Bucket
    return Bucket(url, store_id.hex())
