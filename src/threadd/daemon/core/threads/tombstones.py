"""Notes what was imported and then deleted, so that sync does not bring it back from its source.

A tombstone is an empty record, and its key holds only a digest of an id.
"""

from threadd.common import sync
from threadd.daemon.core import codec, integrity, owners, records
from threadd.daemon.core.state import trie
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import RecordRow, ThreadRow


def mark_thread(txn: Writer, thread: ThreadRow) -> None:
    if _was_imported(txn, thread):
        owner = owners.of_namespace(thread.namespace)
        _put(txn, owner, keys.digest(thread.info.id))


def mark_turns(txn: Writer, thread: ThreadRow, first: int) -> None:
    """Mark the turns from the seq `first` on. Their tombstones go when the thread does."""

    def digests() -> list[bytes]:
        rows = history.rows(txn, thread.tip, first, thread.info.turn_count)
        return [row.id_hash for _, row in rows if row.id_hash]

    if first <= thread.info.turn_count and _was_imported(txn, thread):
        owner = owners.of_thread(thread)
        records.clear(txn, owner.key, sync.BOOKMARKS, keys.past(sync.BOOKMARKS))
        for digest in integrity.unless_damaged(digests) or ():
            _put(txn, owner, digest)


def _was_imported(txn: Writer, thread: ThreadRow) -> bool:
    """Damage must not keep anything from being deleted."""
    return integrity.unless_damaged(trie.get, txn, thread.state, sync.IMPORT_KEY) is not None


def _put(txn: Writer, owner: owners.Owner, digest: bytes) -> None:
    row = RecordRow(frame=codec.encode(b""), version=txn.now)
    records.replace(txn, owner, sync.TOMBSTONES + digest, row)
