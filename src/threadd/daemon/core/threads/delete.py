"""Delete and Erase. A thread goes at once; the collector frees its turns and records later."""

from threadd import v1
from threadd.daemon.core import (
    annotations,
    changelog,
    inbox,
    owners,
    records,
    state,
    threads,
    tokens,
    user_data,
)
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.state import shared, trie
from threadd.daemon.core.threads import fields, leases, lineage, purge, tombstones
from threadd.daemon.core.turns import segments
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer, delete_under
from threadd.daemon.storage.rows_pb2 import ThreadRow


def delete(call: Call, request: v1.DeleteRequest) -> Step[v1.DeleteResponse]:
    if not request.thread_id:
        raise threads.not_found(request.thread_id)

    def step(txn: Writer) -> v1.DeleteResponse:
        if request.force and purge.purge_named(txn, call.namespace, request.thread_id):
            return v1.DeleteResponse(existed=True)
        thread = threads.find(txn, call.namespace, request.thread_id)
        if thread is not None:
            if not request.force:
                leases.check_fence(thread, request.lease_token, txn.now)
            remove(txn, thread)
        return v1.DeleteResponse(existed=thread is not None)

    return step


def erase(call: Call, request: v1.EraseRequest) -> Step[v1.EraseResponse]:
    data = user_data.named_by(call.namespace, request)
    namespace, user, owner_prefix = data.namespace, data.user, data.owner_prefix

    def step(txn: Writer) -> v1.EraseResponse:
        removed, unreadable = data.visit_threads(txn, remove)
        if unreadable:
            purge.purge(txn, namespace, unreadable)
        response = v1.EraseResponse(threads=removed + len(unreadable))
        keys_by_app: dict[str, list[str]] = {}
        for _, row in shared.rows(txn, owner_prefix):
            response.state_keys += 1
            if row is not None:
                keys_by_app.setdefault(row.scope.user.app, []).append(row.key)
        delete_under(txn, keys.shared_state(owner_prefix))
        for name, state_keys in keys_by_app.items():
            state.report(txn, owners.of_user(namespace, name, user), state_keys)
        response.artifacts = references.drop_all(txn, namespace, owner_prefix)
        response.records = records.drop(txn, owner_prefix)
        if user and data.app is None:
            tokens.revoke_confined_to(txn, owner_prefix)
        return response

    return step


def remove(txn: Writer, thread: ThreadRow, *, expired: bool = False) -> None:
    tombstones.mark_thread(txn, thread)
    txn.delete(keys.thread(thread.uid))
    txn.delete(keys.thread_id(thread.namespace, keys.digest(thread.info.id)))
    threads.reindex(txn, threads.order_keys(thread) | threads.term_keys(thread), set())
    segments.drop_hold(txn, thread)
    trie.release(txn, thread.state)
    owner = keys.thread_owner(thread.uid)
    references.drop_all(txn, thread.namespace, owner)
    records.abandon(txn, owner)
    tokens.revoke_confined_to(txn, owner)
    if thread.info.inbox_count:
        inbox.drop_all(txn, thread.namespace, thread.uid)
    for term in annotations.drop_all(txn, thread.uid) if thread.edits else ():
        txn.delete(annotations.term_key(thread, term))
    if thread.HasField("lease"):
        leases.cancel_timer(txn, thread)
        delete_under(txn, keys.waiter(thread.uid))
    fields.cancel_expiry(txn, thread)
    lineage.leave(txn, thread.uid, lineage.marker_of(thread))
    change = changelog.about(thread)
    change.event.deleted.expired = expired
    changelog.record(txn, change)
