"""Compact: erases every trace of what was deleted before it began. Each step is safe to repeat."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from threadd import v1
from threadd.common.errors import Error, Reason
from threadd.daemon.admin import scrub
from threadd.daemon.admin.progress import ProgressStream
from threadd.daemon.core import changelog
from threadd.daemon.core.gc import collector, expiry, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.search import SearchIndex
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.placement import Placeable

_READERS_SECONDS = 3.0
# Watchers that keep up, on any daemon, get this long to read the entries that are to be trimmed.
_WATCHERS_SECONDS = 0.25
_POLL_SECONDS = 0.05
_FREEING = "freeing what was deleted"


async def compact(
    store: Store,
    index: SearchIndex,
    disk_bytes: Callable[[], Awaitable[int]],
    stream: ProgressStream[v1.CompactResponse],
) -> None:
    """The search index is discarded last, so that search still works after any other step fails."""
    stream.begin(_FREEING)
    result = v1.Compacted(bytes_before=await disk_bytes())
    try:
        await _delete_traces(store, index, stream)
    except Error as error:
        if error.reason != Reason.DISK_FULL:
            raise
        # Rewriting the store either makes room, or says how much it needs.
        await store.engine.compact(stream.begin("making room"))
        await _delete_traces(store, index, stream)
    if isinstance(store.engine.blobs, Placeable):
        await store.engine.blobs.settle(stream.begin)
    await store.engine.compact(stream.begin("rewriting the store"))
    stream.begin("rebuilding the search index")
    await _rebuild_indexes(store, index)
    collector.report_damage(store)
    result.bytes_after = await disk_bytes()
    await stream.send(v1.CompactResponse(compacted=result))


async def _rebuild_indexes(store: Store, index: SearchIndex) -> None:
    """The change log tells the daemons that are no searchers, or are stopped or out of reach."""
    compaction = secrets.token_bytes(16)
    await index.rebuild(compaction)
    if store.peers:
        await store.write(changelog.request_reindex, compaction)
        await index.catch_up()


async def _delete_traces(
    store: Store, index: SearchIndex, stream: ProgressStream[v1.CompactResponse]
) -> None:
    stream.begin(_FREEING)
    await expiry.fire_due(store)
    began = await store.read(lambda txn: txn.now)
    # A backup holds deleted artifacts, and has deleted rows in its temporary file.
    while not await _free_deleted(store):
        stream.begin("waiting for a backup on another daemon, which holds what was deleted")
        while store.pins.holds_blobs:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        stream.begin(_FREEING)
    await sweeper.sweep(store, older_than=0)
    await scrub.blank_replies(store, began)

    stream.begin("trimming the change log")
    if last_trace := await scrub.last_in_log(store):
        await index.catch_up()
        if store.peers:
            await store.peers.warn_of_trim(last_trace)
        await asyncio.sleep(_WATCHERS_SECONDS)
        await expiry.trim_log_upto(store, last_trace)


async def _free_deleted(store: Store) -> bool:
    """Free what was deleted, or return False if a backup keeps some of it.

    A call that is still reading deleted turns gets a few seconds to finish first.
    """

    def blocking_pins(txn: Reader) -> list[bytes]:
        queues = (keys.unreferenced_segment, keys.unreferenced_blob)
        pinned = filter(None, set(store.pins.pinned))
        return [pin for pin in pinned if any(txn.get(key(pin)) is not None for key in queues)]

    deadline = time.monotonic() + _READERS_SECONDS
    while True:
        # Check before collecting too: if a read ends meanwhile, its turns need another round.
        pinned = await store.read(blocking_pins)
        if not await collector.collect(store):
            return False
        pins = await store.read(blocking_pins)
        if not (pinned or pins):
            return True
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(_POLL_SECONDS)
    store.pins.revoke(pins)
    return await collector.collect(store)
