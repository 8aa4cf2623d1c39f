"""The state of a user, an app or the namespace: one sealed row for each key."""

from collections.abc import Iterator

from threadd.common.errors import Error, Reason, failure, quoted
from threadd.daemon.core import integrity, threads
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, first
from threadd.daemon.storage.rows_pb2 import SharedStateRow


def get(txn: Reader, owner: Owner, name: str) -> str | None:
    key = keys.shared_state(owner.key, name)
    if (value := txn.get(key)) is None:
        return None
    if (row := if_sound(key, value)) is None:
        raise failure(
            Reason.DAMAGED, f"the shared state key {quoted(name)} is damaged; set or delete it"
        )
    return row.value


def assign(txn: Writer, owner: Owner, name: str, text: str | None) -> bool:
    """Set the key, or for None delete it, even if it is damaged. Return whether it changed."""
    key = keys.shared_state(owner.key, name)
    old = txn.get(key)
    if text is not None:
        if old is not None and (row := if_sound(key, old)) is not None and row.value == text:
            return False
        row = SharedStateRow(scope=owner.scope, key=name, value=text)
        txn.put(key, integrity.seal(key, row.SerializeToString()))
        return True
    if old is None:
        return _delete_by_fingerprint(txn, owner, name)
    txn.delete(key)
    return True


def rows(txn: Reader, owner_prefix: bytes) -> Iterator[tuple[bytes, SharedStateRow | None]]:
    """Each whole key and its row, or None for a damaged one."""
    prefix = keys.shared_state(owner_prefix)
    return ((prefix + rest, if_sound(prefix + rest, value)) for rest, value in txn.scan(prefix))


def items(txn: Reader, owner: Owner) -> Iterator[tuple[str, str]]:
    for key, row in rows(txn, owner.key):
        if row is None:
            raise _damaged(txn, owner, key)
        yield row.key, row.value


def name_of_damaged(key: bytes, value: bytes) -> str:
    """The state key's name if the damage spared it, and otherwise the start of its digest."""
    name, digest = integrity.salvage(SharedStateRow, value).key, keys.trailing_id(key)
    return name if keys.digest(name) == digest else digest[: threads.FINGERPRINT_BYTES].hex()


def _delete_by_fingerprint(txn: Writer, owner: Owner, name: str) -> bool:
    if threads.FINGERPRINT.fullmatch(name):
        prefix = keys.shared_state(owner.key) + bytes.fromhex(name)
        if (pair := first(txn.scan(prefix))) and not if_sound(prefix + pair[0], pair[1]):
            txn.delete(prefix + pair[0])
            return True
    return False


def if_sound(key: bytes, value: bytes) -> SharedStateRow | None:
    return integrity.unless_damaged(integrity.unseal, SharedStateRow, key, value)


def _damaged(txn: Reader, owner: Owner, key: bytes) -> Error:
    name = name_of_damaged(key, txn.get(key) or b"")
    return failure(
        Reason.DAMAGED,
        f"the key {quoted(name)} of the {owner.scope.WhichOneof('owner')}'s state is damaged;"
        " delete it, or ask for other keys by name",
    )
