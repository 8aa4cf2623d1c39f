"""Writing to the change log, and cursors into it."""

from typing import NamedTuple

from threadd.daemon.core import paging
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow


def about(row: ThreadRow) -> Change:
    """A new entry about the thread, for the caller to fill in and `record`."""
    info = row.info
    user = keys.digest(name) if (name := info.user) else None
    return Change(namespace=row.namespace, uid=row.uid, thread_id=info.id, user=user)


def about_user(namespace: str, user: str) -> Change:
    """A new entry about no thread, and about no user either if `user` is empty."""
    return Change(namespace=namespace, user=keys.digest(user) if user else None)


def record(txn: Writer, change: Change) -> None:
    change.time = txn.now
    txn.log(change.uid, change.SerializeToString())


def request_reindex(txn: Writer, compaction: bytes = b"") -> None:
    """Have every search index rebuilt, but for those that were already for this compaction."""
    record(txn, Change(compaction=compaction))


def asks_for_reindex(change: Change, rebuilt_for: bytes | None) -> bool:
    """The request is stored as an entry that reports no change."""
    is_request = not (change.HasField("event") or change.HasField("freed"))
    return is_request and change.compaction != rebuilt_for


class Cursor(NamedTuple):
    """A watcher's place in the change log."""

    store_id: bytes
    # The thread that is watched. It is empty for a watch of the namespace.
    uid: bytes
    # Every entry up to this position was delivered.
    position: int
    # If the next entry is an append, its turns up to this seq were delivered too.
    seq: int = 0

    def token(self) -> str:
        return paging.make_token(
            "c", self.store_id, self.uid, _short(self.position), _short(self.seq)
        )

    @classmethod
    def parse(cls, token: str) -> "Cursor":
        store_id, uid, position, seq = paging.parse_token(token, "c", 4, "cursor")
        return cls(store_id, uid, int.from_bytes(position), int.from_bytes(seq))


def _short(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)
