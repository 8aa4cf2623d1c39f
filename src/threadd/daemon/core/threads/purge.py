"""Removes threads whose rows are damaged or missing.

The row is the only list of a thread's index entries and of its state, so this scans the indexes
and counts the pointers to every node of state. It takes time linear in the size of the store.
"""

from collections import Counter

from threadd.daemon.core import annotations, changelog, inbox, integrity, records, threads, tokens
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.state import trie
from threadd.daemon.core.threads import damaged, lineage
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer, delete_under
from threadd.daemon.storage.rows_pb2 import Change, StateNode, ThreadRow


def purge_named(txn: Writer, namespace: str, name: str) -> bool:
    """Purge the thread with this id or fingerprint if it is damaged, and say whether it was."""
    entry = threads.id_entry(txn, namespace, name)
    if entry is None or threads.if_sound(txn, entry[1]) is not None:
        return False
    id_key, uid = entry
    if txn.get(keys.thread(uid)) is None:
        # The damage may be in the entry, and then the thread's row is under another uid.
        rows = (threads.unsealed(*pair) for pair in txn.scan(keys.THREAD))
        uid = next((row.uid for row in rows if row and _id_key(row) == id_key), uid)
        txn.put(id_key, uid)
    purge(txn, namespace, {uid})
    return True


def purge(txn: Writer, namespace: str, uids: set[bytes]) -> None:
    markers = lineage.markers_of_damaged(txn, namespace, uids)
    own_indexes = (keys.thread_id(namespace), keys.orders(namespace), keys.term(namespace))
    for prefix in (*own_indexes, keys.TIMER, keys.HOLD):
        pairs = txn.scan(prefix)
        theirs = [
            rest for rest, value in pairs if keys.indexed_thread(prefix + rest, value) in uids
        ]
        for rest in theirs:
            txn.delete(prefix + rest)
            if prefix == keys.HOLD:
                txn.put(keys.unreferenced_segment(keys.leading_id(rest)), b"")
    for uid in sorted(uids):
        txn.delete(keys.thread(uid))
        references.drop_all(txn, namespace, keys.thread_owner(uid))
        records.abandon(txn, keys.thread_owner(uid))
        tokens.revoke_confined_to(txn, keys.thread_owner(uid))
        inbox.drop_all(txn, namespace, uid)
        annotations.drop_all(txn, uid)
        delete_under(txn, keys.waiter(uid))
        if marker := markers.get(uid):
            lineage.leave(txn, uid, marker)
            change = Change(namespace=namespace, uid=uid, thread_id=marker.id)
            change.event.deleted.SetInParent()
            changelog.record(txn, change)
    _drop_unnamed_rows(txn)
    _release_state(txn)


def _drop_unnamed_rows(txn: Writer) -> None:
    """A row whose key is damaged is in no index, so no request could ever name it."""
    named = damaged.id_keys(txn, keys.THREAD_ID)
    for uid in [uid for uid, _ in txn.scan(keys.THREAD) if uid not in named]:
        if threads.if_sound(txn, uid) is None:
            txn.delete(keys.thread(uid))


def _release_state(txn: Writer) -> None:
    """Release each node for every reference that it counts but nothing stored accounts for."""
    pointers: Counter[bytes] = Counter()
    damaged_rows = []
    for uid, value in txn.scan(keys.THREAD):
        if row := threads.unsealed(uid, value):
            pointers[row.state] += 1
        else:
            damaged_rows.append(value)
    pointers.update(root for _, root in txn.scan(keys.STATE_MARK))
    for _, value in txn.scan(keys.STATE_NODE):
        node = integrity.unless_damaged(integrity.parse, StateNode, value)
        pointers.update(trie.pointers(node) if node else ())
    spare: list[bytes] = []
    for name, count in txn.scan(keys.STATE_COUNT):
        if (excess := keys.parse_number(count) - pointers[name]) > 0:
            # Another damaged thread keeps the node if the name is still somewhere in its row.
            spare += [name] * (excess - sum(name in row for row in damaged_rows))
    for name in spare:
        trie.release(txn, name)


def _id_key(row: ThreadRow) -> bytes:
    return keys.thread_id(row.namespace, keys.digest(row.info.id))
