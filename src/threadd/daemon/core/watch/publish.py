"""Publish: adds deltas to a draft, here and on the other daemons that have its watchers."""

import asyncio
import math
import time
from collections.abc import Iterator

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure
from threadd.common.limits import REQUEST_ID_BYTES, check_name
from threadd.daemon.core import threads, times
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import leases
from threadd.daemon.core.watch import drafts
from threadd.daemon.core.watch.relay import Permit
from threadd.daemon.storage.engine import Reader

_DELTAS_AT_ONCE = 4096


async def publish(store: Store, namespace: str, request: v1.PublishRequest) -> v1.PublishResponse:
    check_name(request.draft_id, "draft_id", REQUEST_ID_BYTES)
    check_name(request.author, "author")
    if request.ByteSize() > drafts.DRAFT_BYTES or request.offset >= 2**63:
        raise failure(
            Reason.LIMIT_EXCEEDED,
            f"deltas are past the limit of {drafts.DRAFT_BYTES:,} bytes a call, or offset is past"
            " 2^63; publish less at a time",
            limit="draft_bytes",
        )
    for count, delta in enumerate(request.deltas, 1):
        if delta.WhichOneof("kind") is None:
            raise InvalidInput("a delta is empty; set its text, reasoning, tool_call or data")
        if count % _DELTAS_AT_ONCE == 0:
            await asyncio.sleep(0)

    def check(txn: Reader) -> Permit:
        thread = threads.load(txn, namespace, request.thread_id)
        leases.check_fence(thread, request.lease_token, txn.now)
        left = thread.lease.expires - txn.now if request.lease_token else math.inf
        return Permit(thread.uid, txn.log_end(thread.uid), began, began + left / times.SECOND)

    began, relay = time.monotonic(), store.peers.relay if store.peers else None
    if not (permit := relay and relay.permit_to_continue(namespace, request)):
        permit = await store.read(check)
        if relay:
            await relay.prepare_to_publish(namespace, request, permit)
    uid, log_head = permit.uid, permit.position
    for number, part in enumerate(_in_parts(request)):
        if number:
            await asyncio.sleep(0)
        store.drafts.publish(uid, part, log_head)
        if relay:
            await relay.publish(uid, part, log_head)
    response = v1.PublishResponse()
    response.timeout.seconds = drafts.TIMEOUT_SECONDS
    return response


def _in_parts(request: v1.PublishRequest) -> Iterator[v1.PublishRequest]:
    """The request as several with the same effect, if it has too many deltas to take at once."""
    count = len(request.deltas)
    if count <= _DELTAS_AT_ONCE:
        yield request
        return
    for start in range(0, count, _DELTAS_AT_ONCE):
        end = start + _DELTAS_AT_ONCE
        yield v1.PublishRequest(
            draft_id=request.draft_id,
            author=request.author,
            offset=request.offset + start,
            deltas=request.deltas[start:end],
            abandon=request.abandon and end >= count,
        )
