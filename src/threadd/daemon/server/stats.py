"""Stats and Ping, which describe the daemon and its store."""

import asyncio
import os
from pathlib import Path

from threadd import v1
from threadd._version import __version__
from threadd.common import jsontext
from threadd.common.endpoint import Endpoint
from threadd.common.errors import Unavailable
from threadd.daemon.core.gc import collector
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import list
from threadd.daemon.mirror import Mirror
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import FORMAT_VERSION

_MOST_WARNINGS = 1000


class Stats:
    def __init__(
        self, store: Store, store_name: str, index_directory: Path, mirror: Mirror | None
    ) -> None:
        self._store, self._mirror = store, mirror
        self._index_directory = index_directory
        self._fixed = v1.StatsResponse(
            version=__version__,
            format_version=FORMAT_VERSION,
            pid=os.getpid(),
            store=jsontext.well_formed(store_name),
        )
        self._fixed.started_at.GetCurrentTime()

    def note_listening(self, endpoint: Endpoint) -> None:
        self._fixed.listen = str(endpoint)

    async def ping(self, namespace: str, request: v1.PingRequest) -> v1.PingResponse:
        if self._store.draining:
            raise Unavailable("the daemon is stopping")
        return v1.PingResponse(version=__version__)

    async def report(self, namespace: str, request: v1.StatsRequest) -> v1.StatsResponse:
        response = v1.StatsResponse()
        response.CopyFrom(self._fixed)
        async for thread in list.every(self._store, namespace, v1.Filter()):
            response.threads += 1
            response.turns += thread.info.turn_count
        response.freeing = await self._store.read(collector.has_work)
        response.disk_bytes = await self.disk_bytes()
        if self._mirror:
            response.warnings.extend((await self._mirror.warnings())[:_MOST_WARNINGS])
        return response

    async def disk_bytes(self) -> int:
        index_bytes = await asyncio.to_thread(disk.size_of, self._index_directory)
        return index_bytes + await self._store.engine.disk_bytes()
