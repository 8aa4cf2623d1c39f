"""Compact: ERASED for all that was deleted before it began. Each step can be done again."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from threadd import v1
from threadd.daemon.admin import traces
from threadd.daemon.admin.progress import Stages
from threadd.daemon.core import changelog
from threadd.daemon.core.gc import collector, expiry, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.search import SearchIndex
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change

_READERS_SECONDS = 3.0
_POLL_SECONDS = 0.05


async def compact(
    store: Store,
    index: SearchIndex,
    disk_bytes: Callable[[], Awaitable[int]],
    stages: Stages[v1.CompactResponse],
) -> None:
    stages.begin("freeing what was deleted")
    result = v1.Compacted(bytes_before=await disk_bytes())
    await expiry.fire_due(store)
    began = await store.read(lambda txn: txn.now)
    await _free_deleted(store)
    await sweeper.sweep(store, older_than=0)
    await traces.blank_replies(store, began)
    last_trace = await traces.last_in_log(store)
    # A quiet watcher's cursor is old. Woken now, it is past the cut by the time that is made.
    store.wake_watchers()

    stages.begin("rebuilding the search index")
    if store.peers:
        await store.write(changelog.record, Change())  # has the other daemons rebuild theirs
    await index.rebuild()
    stages.begin("trimming the change log")
    await expiry.trim_log_upto(store, last_trace)
    await store.engine.compact(stages.begin("rewriting the store"))
    result.bytes_after = await disk_bytes()
    await stages.send(v1.CompactResponse(compacted=result))


async def _free_deleted(store: Store) -> None:
    """A read of deleted turns gets a while to finish. Then it loses them."""

    def in_the_way(txn: Reader) -> list[bytes]:
        tips = filter(None, list(store.pins.segments))
        return [tip for tip in tips if txn.get(keys.unreferenced_segment(tip)) is not None]

    deadline = time.monotonic() + _READERS_SECONDS
    while True:
        # Looked at before collecting too, since a read that ends meanwhile leaves its turns.
        pinned = await store.read(in_the_way)
        await collector.collect(store)
        pins = await store.read(in_the_way)
        if not (pinned or pins):
            return
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(_POLL_SECONDS)
    store.pins.revoke(pins)
    await collector.collect(store)
