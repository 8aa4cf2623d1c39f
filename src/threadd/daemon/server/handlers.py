"""The API's services, and the handler of each of their calls."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.admin.service import AdminService
from threadd.daemon.core import namespaces, state, user_data, write
from threadd.daemon.core.archive import dump
from threadd.daemon.core.artifacts import download, upload
from threadd.daemon.core.artifacts.images import ImageChecker
from threadd.daemon.core.batch import batch
from threadd.daemon.core.call import Call
from threadd.daemon.core.context import build
from threadd.daemon.core.inbox.calls import read_inbox
from threadd.daemon.core.records.read import get_records, scan_records
from threadd.daemon.core.state import render
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import create, list, tree, waiters
from threadd.daemon.core.turns import read
from threadd.daemon.core.usage import report
from threadd.daemon.core.watch import watcher
from threadd.daemon.core.watch.publish import publish
from threadd.daemon.search import SearchIndex
from threadd.daemon.server.auth import tokens
from threadd.daemon.server.auth.authenticator import Authenticator
from threadd.daemon.server.stats import Stats
from threadd.daemon.storage.engine import Reader
from threadd.v1 import artifact_pb2, fork_pb2, store_pb2, thread_pb2

SERVICES = [
    service
    for module in (store_pb2, thread_pb2, artifact_pb2, fork_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]

METHODS = {method.name: method for service in SERVICES for method in service.methods}

# A handler takes the namespace and the request, or a stream of requests. It is a coroutine function
# if the call has one reply, and an async generator if it has several.
Handler = Callable[[str, Any], Any]


def decode(method: MethodDescriptor, data: bytes) -> Message:
    """The method's request, from protobuf's binary form."""
    name = method.input_type.name
    try:
        request: Message = getattr(v1, name).FromString(data)
    except DecodeError:
        raise InvalidInput(f"the request is no valid {name}; is its text UTF-8?") from None
    return request


def all_handlers(
    store: Store, index: SearchIndex, stats: Stats, authenticator: Authenticator
) -> dict[str, Handler]:
    """The handlers by the name of their call, which is unique across the services."""

    def reader(rule: Callable[[Reader, Call, Any], Message]) -> Handler:
        def handle(namespace: str, request: Message) -> Awaitable[Message]:
            return store.read(rule, Call(namespace, store.limits), request)

        return handle

    write_one = partial(write.write, store)
    admin = AdminService(store, index, stats.disk_bytes)
    return {
        **{request.__name__.removesuffix("Request"): write_one for request in write.RULES},
        "Get": reader(create.get),
        "GetBy": partial(write.get_by, store),
        "List": partial(list.list_threads, store),
        "Search": index.search,
        "Recall": index.recall,
        "WatchAll": partial(watcher.watch_all, store),
        "Batch": partial(batch, store),
        "GetRecords": reader(get_records),
        "ScanRecords": reader(scan_records),
        "Usage": partial(report.usage, store),
        "Dump": partial(dump.dump, store),
        "DumpUser": partial(dump.dump_user, store),
        "CountUser": reader(user_data.count),
        "ListScopes": partial(namespaces.list_scopes, store),
        "ListNamespaces": partial(namespaces.list_namespaces, store),
        "Stats": stats.report,
        "Verify": admin.verify,
        "Backup": admin.backup,
        "Compact": admin.compact,
        "Redact": admin.redact,
        "Ping": stats.ping,
        "CreateToken": partial(tokens.create, store),
        "MintToken": partial(tokens.mint, store),
        "ListTokens": partial(tokens.list_tokens, store),
        "RevokeToken": partial(tokens.revoke, store, authenticator),
        "Read": partial(read.read, store),
        "ReadNew": partial(read.read_new, store),
        "ReadInbox": partial(read_inbox, store),
        "WaitForLease": partial(waiters.wait_for_lease, store),
        "Context": build.Builder(store),
        "Watch": partial(watcher.watch, store),
        "Publish": partial(publish, store),
        "GetState": reader(state.get_state),
        "Render": partial(render.render, store),
        "PutArtifact": partial(upload.put, store, ImageChecker(store.limits.max_image_pixels)),
        "GetArtifact": partial(download.get, store),
        "ListArtifacts": partial(download.list_references, store),
        "Lineage": reader(tree.ancestors),
        "Tree": partial(tree.tree, store),
        "Diff": reader(tree.diff),
    }
