"""Stats and Ping, which describe the daemon and its store."""

import asyncio
import os

from threadd import v1
from threadd._version import __version__
from threadd.common import jsontext
from threadd.common.endpoint import Endpoint
from threadd.common.errors import Unavailable
from threadd.daemon.core import paging, threads
from threadd.daemon.core.gc import collector
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import damaged
from threadd.daemon.mirror import Mirror
from threadd.daemon.search import SearchIndex
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import FORMAT_VERSION, Pair, Reader

_MOST_WARNINGS = 1000


class Stats:
    def __init__(
        self, store: Store, store_name: str, index: SearchIndex, mirror: Mirror | None
    ) -> None:
        self._store, self._index, self._mirror = store, index, mirror
        self._fixed = v1.StatsResponse(
            version=__version__,
            format_version=FORMAT_VERSION,
            pid=os.getpid(),
            store=jsontext.well_formed(store_name),
        )
        self._fixed.started_at.GetCurrentTime()

    def note_listening(self, endpoint: Endpoint) -> None:
        self._fixed.listen = str(endpoint)

    def note_http(self, url: str) -> None:
        self._fixed.http = url

    async def ping(self, namespace: str, request: v1.PingRequest) -> v1.PingResponse:
        if self._store.draining:
            raise Unavailable("the daemon is stopping")
        return v1.PingResponse(version=__version__)

    async def report(self, namespace: str, request: v1.StatsRequest) -> v1.StatsResponse:
        response = v1.StatsResponse()
        response.CopyFrom(self._fixed)
        prefix, warnings = keys.thread_id(namespace), []
        async for page in paging.scan(self._store.engine, prefix):
            entries = [(prefix + rest, uid) for rest, uid in page]
            for found in await paging.read_each(self._store.engine, _length_or_warning, entries):
                if isinstance(found, str):
                    warnings.append(found)
                elif found is not None:
                    response.threads += 1
                    response.turns += found
        response.freeing = await self._store.read(collector.has_work)
        response.disk_bytes = await self.disk_bytes()
        response.MergeFrom(await self._index.status())
        if self._mirror:
            warnings += await self._mirror.warnings()
        response.warnings.extend(warnings[:_MOST_WARNINGS])
        return response

    async def disk_bytes(self) -> int:
        index_bytes = await asyncio.to_thread(self._index.disk_bytes)
        return index_bytes + await self._store.engine.disk_bytes()


def _length_or_warning(txn: Reader, entry: Pair) -> int | str | None:
    """None means that the thread was deleted after its THREAD_ID entry was read."""
    id_key, uid = entry
    if (thread := threads.if_sound(txn, uid)) is not None:
        return thread.info.turn_count
    return damaged.names(txn, uid, id_key).warning() if txn.get(id_key) == uid else None
