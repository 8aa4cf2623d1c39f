"""Loads and saves thread rows, and keeps their indexes in step."""

import re
from functools import lru_cache
from itertools import islice

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, failure, quoted
from threadd.daemon.core import confinement, integrity, times
from threadd.daemon.core.confinement import Confined
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Pair, Reader, Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow

FINGERPRINT_BYTES = 5
FINGERPRINT = re.compile(f"[0-9a-f]{{{2 * FINGERPRINT_BYTES}}}")

# The text fields that List can match exactly. An empty value is not indexed.
INDEXED_FIELDS = {"app": keys.APP, "user": keys.USER, "cwd": keys.CWD, "provider": keys.PROVIDER}
# The sort orders, as `ranks` lists them. A thread's time of creation never changes.
_SORTS = (keys.BY_UPDATED, keys.BY_MESSAGE_COUNT)


def by_uid(txn: Reader, uid: bytes) -> ThreadRow | None:
    """The thread, or None if it was deleted. Raises DAMAGED if its row fails its checksum."""
    key = keys.thread(uid)
    value = txn.get(key)
    return None if value is None else integrity.unseal(ThreadRow, key, value)


def if_sound(txn: Reader, uid: bytes) -> ThreadRow | None:
    """As `by_uid`, but a damaged thread counts as absent. This is for work over many threads."""
    return integrity.unless_damaged(by_uid, txn, uid)


def unsealed(uid: bytes, value: bytes) -> ThreadRow | None:
    """The thread in a pair from a scan of THREAD, or None if it is damaged."""
    return integrity.unless_damaged(integrity.unseal, ThreadRow, keys.thread(uid), value)


def find(txn: Reader, namespace: str, thread_id: str) -> ThreadRow | None:
    """None if there is no such thread, or none that the caller may know of."""
    uid = txn.get(_id_key(namespace, thread_id))
    if uid is None or (isinstance(namespace, Confined) and not in_reach(txn, namespace, uid)):
        return None
    try:
        return _present(txn, uid)
    except Error as error:
        raise (_damaged(thread_id) if error.reason == Reason.DAMAGED else error) from None


def in_reach(txn: Reader, namespace: str, uid: bytes) -> bool:
    """Whether the caller may know of the thread with this uid, which is one of its namespace."""
    if not isinstance(namespace, Confined):
        return True
    if (row := if_sound(txn, uid)) is not None:
        return confinement.reaches(namespace, row.info)
    if txn.get(keys.thread(uid)) is None or namespace.thread_uid not in ("", uid.hex()):
        return False
    # A damaged row cannot say whose it is, so the index decides.
    own = txn.scan(namespace.user_index)
    return not namespace.user or any(keys.trailing_id(place) == uid for place, _ in own)


@lru_cache(maxsize=1024)
def _id_key(namespace: str, thread_id: str) -> bytes:
    return keys.thread_id(namespace, keys.digest(thread_id))


def load(txn: Reader, namespace: str, thread_id: str, field: str = "thread_id") -> ThreadRow:
    if (row := find(txn, namespace, thread_id)) is None:
        raise not_found(thread_id, field)
    return row


def indexed(txn: Reader, entry: bytes) -> ThreadRow:
    """The thread that an index points to. `entry` ends with its uid."""
    return _present(txn, keys.trailing_id(entry))


def _present(txn: Reader, uid: bytes) -> ThreadRow:
    key = keys.thread(uid)
    if (value := txn.get(key)) is None:
        raise integrity.damaged(f"an index names the missing thread {uid.hex()}")
    return integrity.unseal(ThreadRow, key, value)


def load_by_id_or_fingerprint(txn: Reader, namespace: str, name: str) -> ThreadRow:
    if (row := find(txn, namespace, name)) is not None:
        return row
    if (entry := id_entry(txn, namespace, name)) is None:
        raise not_found(name)
    if (row := if_sound(txn, entry[1])) is None:
        raise _damaged(name)
    return row


def id_entry(txn: Reader, namespace: str, name: str) -> Pair | None:
    """The THREAD_ID key and the uid of the thread with this id or, failing that, fingerprint."""
    uid = txn.get(key := _id_key(namespace, name))
    if uid is not None and in_reach(txn, namespace, uid):
        return key, uid
    if not FINGERPRINT.fullmatch(name):
        return None
    prefix = keys.thread_id(namespace, bytes.fromhex(name))
    entries = ((prefix + rest, uid) for rest, uid in txn.scan(prefix))
    found = list(islice((entry for entry in entries if in_reach(txn, namespace, entry[1])), 2))
    if len(found) > 1:
        raise InvalidInput(f"several threads have the fingerprint {name}; give the id")
    return found[0] if found else None


def _damaged(name: str) -> Error:
    return failure(
        Reason.DAMAGED,
        f"thread {quoted(name)} is damaged; restore a backup, or delete it with force",
    )


def not_found(thread_id: str, field: str = "thread_id") -> Error:
    if not thread_id:
        return InvalidInput(f"{field} is empty; name a thread")
    return failure(Reason.THREAD_NOT_FOUND, f"there is no thread {quoted(thread_id)}")


def head(row: ThreadRow) -> str:
    return head_of(row.uid, row.revision)


def head_of(uid: bytes, revision: int) -> str:
    return f"{uid.hex()}.{revision}"


def check_head(row: ThreadRow, expected: str) -> None:
    if expected and expected != head(row):
        raise failure(
            Reason.HEAD_MOVED,
            f"the history of thread {quoted(row.info.id)} has changed since expected_head;"
            " read it again",
            head=head(row),
        )


def describe(row: ThreadRow, now: int, into: v1.Thread | None = None) -> v1.Thread:
    """The thread as callers see it."""
    thread = v1.Thread() if into is None else into
    thread.CopyFrom(row.info)
    thread.head = head(row)
    thread.is_running = row.lease.expires > now
    return thread


def touch(txn: Writer, row: ThreadRow, updated: int | None = None) -> None:
    """Count a write to the history, fields or state. An importer passes its own `updated`."""
    info = row.info
    info.version += 1
    row.touched = now = txn.now
    updated_at = info.updated_at
    if updated is None:
        # updated_at rises even if the clock was set back, but not past the year 9999.
        earlier = times.nanos(updated_at)
        updated = now if now > earlier else min(earlier + 1, times.LAST)
    times.assign(updated_at, updated)


def ranks(info: v1.Thread) -> tuple[int, int]:
    """The values that place a thread in the sort orders in which it can move."""
    return times.nanos(info.updated_at), info.message_count


def save(txn: Writer, row: ThreadRow, old_ranks: tuple[int, int] | None = None) -> None:
    """Write the row and move it in the sort orders. Changed fields also need `reindex`.

    Pass the `ranks` that the row was loaded with, to spare loading it again.
    """
    uid, namespace = row.uid, row.namespace
    if old_ranks is None and (old := by_uid(txn, uid)):
        old_ranks = ranks(old.info)
    key = keys.thread(uid)
    txn.put(key, integrity.seal(key, row.SerializeToString()))
    if old_ranks is None:
        txn.put(_id_key(namespace, row.info.id), uid)
        return reindex(txn, set(), order_keys(row))
    for sort, before, after in zip(_SORTS, old_ranks, ranks(row.info), strict=True):
        if before != after:
            order = keys.order(namespace, sort)
            txn.delete(order + keys.rank(before) + uid)
            txn.put(order + keys.rank(after) + uid, b"")


def keep_alive(txn: Writer, row: ThreadRow | None) -> None:
    """Restart the thread's ttl, if there is a thread, for a write that does not `touch` it.

    It keeps its places in the sort orders, and an archive that could update it still can.
    """
    if row is not None:
        if row.loaded == row.touched:
            row.loaded = txn.now
        row.touched = txn.now
        key = keys.thread(row.uid)
        txn.put(key, integrity.seal(key, row.SerializeToString()))


def mark_written(txn: Writer, row: ThreadRow) -> None:
    """As `keep_alive`, for a write to something that an archive must not replace from now on."""
    row.loaded = 0
    keep_alive(txn, row)


def update_waiting(txn: Writer, row: ThreadRow) -> None:
    """Follow a change to the inbox, `unanswered` or the lease. The caller saves the row."""
    info = row.info
    waiting = bool(info.inbox_count) or (info.unanswered and not row.lease.accepted)
    if waiting != info.waiting:
        info.waiting = waiting
        entry = {keys.waiting_term(row.namespace) + place(row, keys.BY_CREATED)}
        reindex(txn, *((set(), entry) if waiting else (entry, set())))


def reindex(txn: Writer, before: set[bytes], after: set[bytes]) -> None:
    for key in before - after:
        txn.delete(key)
    for key in after - before:
        txn.put(key, b"")


def place(row: ThreadRow, sort: bytes) -> bytes:
    """The thread's place in a sort order: its rank, then its uid."""
    if sort == keys.BY_CREATED:
        return keys.rank(times.nanos(row.info.created_at)) + row.uid
    return keys.rank(ranks(row.info)[_SORTS.index(sort)]) + row.uid


def order_keys(row: ThreadRow) -> set[bytes]:
    return {
        keys.order(row.namespace, sort, place(row, sort)) for sort in (keys.BY_CREATED, *_SORTS)
    }


def terms(namespace: str, fields: v1.Thread | v1.Filter) -> list[bytes]:
    """The index prefixes under which threads with these fields are found."""
    found = [keys.metadata_term(namespace, *pair) for pair in fields.metadata.items()]
    found += [keys.term(namespace, keys.TAG, keys.digest(tag)) for tag in fields.tags]
    for name, field in INDEXED_FIELDS.items():
        if value := getattr(fields, name):
            found.append(keys.term(namespace, field, keys.digest(value)))
    if fields.waiting:
        found.append(keys.waiting_term(namespace))
    return found


def term_keys(row: ThreadRow) -> set[bytes]:
    created = place(row, keys.BY_CREATED)
    return {term + created for term in terms(row.namespace, row.info)}
