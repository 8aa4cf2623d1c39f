"""Lineage, Tree and Diff, which report how threads are related."""

from bisect import bisect_left
from collections.abc import AsyncIterator

from threadd import v1
from threadd.common.errors import Reason, failure
from threadd.daemon.core import paging, threads
from threadd.daemon.core.call import Call
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import lineage
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

_PAGE_RELATIVES = 512


def ancestors(txn: Reader, call: Call, request: v1.LineageRequest) -> v1.LineageResponse:
    thread = threads.load(txn, call.namespace, request.thread_id)
    uid = _source(txn, call.namespace, thread.info.lineage)
    if request.resume_token:
        asked_for, uid = paging.parse_token(request.resume_token, "l", 2)
        if asked_for != thread.uid:
            raise paging.foreign_token()
    response, budget = v1.LineageResponse(), paging.Budget(_PAGE_RELATIVES)
    while uid and not budget.is_spent:
        ancestor = _relative(txn, call.namespace, uid)
        response.ancestors.append(ancestor)
        budget.spend(ancestor.ByteSize())
        uid = _source(txn, call.namespace, ancestor.lineage)
    if uid:
        response.resume_token = paging.make_token("l", thread.uid, uid)
    return response


async def tree(
    store: Store, namespace: str, request: v1.TreeRequest
) -> AsyncIterator[v1.TreeResponse]:
    asked_for = keys.digest(request.thread_id)
    # The walk needs no stack: its next step follows from a source and the last of its forks seen.
    source = seen = b""
    if request.resume_token:
        token_for, source, seen = paging.parse_token(request.resume_token, "t", 3)
        if token_for != asked_for or len(source) != keys.ID_BYTES or len(seen) > keys.ID_BYTES:
            raise paging.foreign_token()

    def next_page(txn: Reader, source: bytes, seen: bytes) -> tuple[v1.TreeResponse, bytes, bytes]:
        page, budget = v1.TreeResponse(), paging.Budget(2 * _PAGE_RELATIVES)
        if not source:
            source = _root(txn, namespace, request.thread_id)
            page.relatives.append(_relative(txn, namespace, source))
        else:
            _relative(txn, namespace, source)
        while source and not budget.is_spent:
            forks = (uid for uid, _ in txn.scan(keys.fork(source), keys.after(seen)))
            if fork := next((uid for uid in forks if threads.in_reach(txn, namespace, uid)), None):
                source, seen = fork, b""
                page.relatives.append(_relative(txn, namespace, source))
                budget.spend(page.relatives[-1].ByteSize())
            else:
                above = _source(txn, namespace, _relative(txn, namespace, source).lineage)
                source, seen = above, source
                budget.spend(0)
        if source:
            page.resume_token = paging.make_token("t", asked_for, source, seen)
        return page, source, seen

    while True:
        page, source, seen = await paging.read(store.engine, next_page, source, seen)
        yield page
        if not source:
            return


def diff(txn: Reader, call: Call, request: v1.DiffRequest) -> v1.DiffResponse:
    left = threads.load(txn, call.namespace, request.left_id, "left_id")
    right = threads.load(txn, call.namespace, request.right_id, "right_id")

    def differs(seq: int) -> bool:
        return history.segment_at(txn, left.tip, seq) != history.segment_at(txn, right.tip, seq)

    shorter = min(left.info.turn_count, right.info.turn_count)
    response = v1.DiffResponse(shared=bisect_left(range(1, shorter + 1), True, key=differs))
    for own, thread in ((response.left, left), (response.right, right)):
        if thread.info.turn_count > response.shared:
            own.first, own.last = response.shared + 1, thread.info.turn_count
    return response


def _root(txn: Reader, namespace: str, thread_id: str) -> bytes:
    """The farthest known ancestor. An imported lineage may name a root that it is not linked to."""
    thread = threads.load(txn, namespace, thread_id)
    uid, above = thread.uid, _source(txn, namespace, thread.info.lineage)
    while above:
        uid, above = above, _source(txn, namespace, _relative(txn, namespace, above).lineage)
    return uid


def _source(txn: Reader, namespace: str, of: v1.Lineage) -> bytes:
    """The uid of the source, if there is one. A confined caller's family ends at its reach."""
    uid = bytes.fromhex(of.source_uid)
    return uid if uid and threads.in_reach(txn, namespace, uid) else b""


def _relative(txn: Reader, namespace: str, uid: bytes) -> v1.Relative:
    found = lineage.relative(txn, namespace, uid) if threads.in_reach(txn, namespace, uid) else None
    if found is None:
        raise failure(Reason.HEAD_MOVED, "the family changed while it was being read; ask again")
    return found
