"""What other rows still tell about a thread whose own row is damaged or missing."""

from typing import NamedTuple

from threadd.common.errors import quoted
from threadd.daemon.core import integrity, threads
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow


class Names(NamedTuple):
    fingerprint: str
    # Each of these is empty if no trustworthy copy of it is left.
    namespace: str
    id: str

    def advice(self) -> str:
        return f"restore a backup, or remove it with `threadd rm --force {self.fingerprint}`"

    def warning(self) -> str:
        return f"thread {quoted(self.id or self.fingerprint)} is damaged; {self.advice()}"


def id_keys(txn: Reader, prefix: bytes) -> dict[bytes, bytes]:
    """The THREAD_ID keys under the prefix, by uid."""
    return {uid: prefix + rest for rest, uid in txn.scan(prefix)}


def names(txn: Reader, uid: bytes, id_key: bytes) -> Names:
    """The names in the row itself or in the change log that match the digests in `id_key`."""
    space, id_digest = keys.split_id(keys.split_table(id_key)[1])
    row = integrity.salvage(ThreadRow, txn.get(keys.thread(uid)) or b"")
    copies = [Change(namespace=row.namespace, thread_id=row.info.id)]
    for entry in txn.read_log(txn.log_floor(), 1, uid):
        copies.append(integrity.unless_damaged(integrity.parse, Change, entry.payload) or Change())
    return Names(
        id_digest[: threads.FINGERPRINT_BYTES].hex(),
        next((each.namespace for each in copies if keys.space(each.namespace) == space), ""),
        next((each.thread_id for each in copies if keys.digest(each.thread_id) == id_digest), ""),
    )


def sources(txn: Reader, uids: set[bytes]) -> dict[bytes, bytes]:
    """The source of each that is a fork. The index is by source, so this reads all of it."""
    pairs = (keys.split_id(rest) for rest, _ in txn.scan(keys.FORK))
    return {fork: source for source, fork in pairs if fork in uids}


def having(txn: Reader, namespace: str, uids: set[bytes], field: bytes, value: str) -> set[bytes]:
    """Those of the threads whose indexed field has this value, which may be empty."""
    prefix = keys.term(namespace, field, keys.digest(value) if value else b"")
    listed = {keys.trailing_id(rest) for rest, _ in txn.scan(prefix)}
    return uids & listed if value else uids - listed
