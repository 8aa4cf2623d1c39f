"""Writing to the change log, and cursors into it."""

from typing import NamedTuple

from threadd.daemon.core import paging
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow


def about(row: ThreadRow) -> Change:
    """An entry for the thread, to fill in and `record`."""
    return Change(namespace=row.namespace, uid=row.uid, thread_id=row.info.id)


def record(txn: Writer, change: Change) -> None:
    change.time = txn.now
    txn.log(change.uid, change.SerializeToString())


class Cursor(NamedTuple):
    store_id: bytes
    # The thread that is being followed, if one is.
    uid: bytes
    # Everything up to this position was delivered...
    position: int
    # ...and, of an append that comes next, the turns up to this one.
    seq: int = 0

    def token(self) -> str:
        return paging.pack("c", self.store_id, self.uid, _short(self.position), _short(self.seq))

    @classmethod
    def parse(cls, token: str) -> "Cursor":
        store_id, uid, position, seq = paging.unpack(token, "c", 4, "cursor")
        return cls(store_id, uid, int.from_bytes(position), int.from_bytes(seq))


def _short(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)
