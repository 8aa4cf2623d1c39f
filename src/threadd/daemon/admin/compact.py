"""Compact: erases every trace of what was deleted before it began. Each step is safe to repeat."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from threadd import v1
from threadd.daemon.admin import scrub
from threadd.daemon.admin.progress import ProgressStream
from threadd.daemon.core import changelog
from threadd.daemon.core.gc import collector, expiry, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.search import SearchIndex
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

_READERS_SECONDS = 3.0
_POLL_SECONDS = 0.05


async def compact(
    store: Store,
    index: SearchIndex,
    disk_bytes: Callable[[], Awaitable[int]],
    stream: ProgressStream[v1.CompactResponse],
) -> None:
    stream.begin("freeing what was deleted")
    result = v1.Compacted(bytes_before=await disk_bytes())
    await expiry.fire_due(store)
    began = await store.read(lambda txn: txn.now)
    await _free_deleted(store)
    await sweeper.sweep(store, older_than=0)
    await scrub.blank_replies(store, began)
    last_trace = await scrub.last_in_log(store)
    # An idle watcher's cursor is old. Waking it now moves the cursor on before the log is trimmed.
    store.wake_watchers()

    stream.begin("rebuilding the search index")
    if store.peers:
        await store.write(changelog.request_reindex)
    await index.rebuild()
    stream.begin("trimming the change log")
    await expiry.trim_log_upto(store, last_trace)
    await store.engine.compact(stream.begin("rewriting the store"))
    result.bytes_after = await disk_bytes()
    await stream.send(v1.CompactResponse(compacted=result))


async def _free_deleted(store: Store) -> None:
    """Free deleted turns. A call that is still reading them gets a few seconds to finish first."""

    def blocking_pins(txn: Reader) -> list[bytes]:
        tips = filter(None, list(store.pins.segments))
        return [tip for tip in tips if txn.get(keys.unreferenced_segment(tip)) is not None]

    deadline = time.monotonic() + _READERS_SECONDS
    while True:
        # Check before collecting too: if a read ends meanwhile, its turns need another round.
        pinned = await store.read(blocking_pins)
        await collector.collect(store)
        pins = await store.read(blocking_pins)
        if not (pinned or pins):
            return
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(_POLL_SECONDS)
    store.pins.revoke(pins)
    await collector.collect(store)
