"""Which rule serves each call of the API."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from google.protobuf.message import Message

from threadd.core import (
    access_tokens,
    ancestry,
    artifact_reading,
    context,
    creating,
    dumping,
    listing,
    reading,
    record_reading,
    rendering,
    spending,
    state,
    uploading,
    watching,
    writes,
)
from threadd.core.call import Call
from threadd.core.store import Store
from threadd.images.checker import ImageChecker
from threadd.operations.service import Operations
from threadd.search import SearchIndex
from threadd.server.stats import Stats
from threadd.storage.engine import Reader

# Takes the namespace and the request, or a stream of them; awaits a reply, or yields several.
Handler = Callable[[str, Any], Any]


def handlers(store: Store, index: SearchIndex, stats: Stats) -> dict[str, Handler]:
    """By the call's name, which is unique across the services."""

    def reader(rule: Callable[[Reader, Call, Any], Message]) -> Handler:
        def handle(namespace: str, request: Message) -> Awaitable[Message]:
            return store.read(rule, Call(namespace, store.limits), request)

        return handle

    write = partial(writes.write, store)
    operations = Operations(store, index, stats.disk_bytes)
    return {
        **{request.__name__.removesuffix("Request"): write for request in writes.RULES},
        "Get": reader(creating.get),
        "GetBy": partial(writes.get_by, store),
        "List": partial(listing.list_threads, store),
        "Search": index.search,
        "WatchAll": partial(watching.watch_all, store),
        "Batch": partial(writes.batch, store),
        "GetRecords": reader(record_reading.get_records),
        "ScanRecords": reader(record_reading.scan_records),
        "Usage": partial(spending.usage, store),
        "Dump": partial(dumping.dump, store),
        "Stats": stats.report,
        "Verify": operations.verify,
        "Backup": operations.backup,
        "Compact": operations.compact,
        "Ping": stats.ping,
        "CreateToken": partial(access_tokens.create, store),
        "ListTokens": partial(access_tokens.list_tokens, store),
        "RevokeToken": partial(access_tokens.revoke, store),
        "Read": partial(reading.read, store),
        "Context": partial(context.build, store),
        "Watch": partial(watching.watch, store),
        "Publish": partial(watching.publish, store),
        "GetState": reader(state.get_state),
        "Render": partial(rendering.render, store),
        "PutArtifact": partial(uploading.put, store, ImageChecker(store.limits.max_image_pixels)),
        "GetArtifact": partial(artifact_reading.get, store),
        "ListArtifacts": partial(artifact_reading.list_references, store),
        "Lineage": reader(ancestry.lineage),
        "Tree": partial(ancestry.tree, store),
        "Diff": reader(ancestry.diff),
    }
