"""Access tokens as the store keeps them, each with its timer and its entries by user and thread.

Minted tokens may be millions, so they have a table of their own, which no call scans.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from threadd import v1
from threadd.daemon.core import integrity, times
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import MintedRow

# The secret of a minted token begins with this, and no other secret does.
MINTED_SECRET = "threadd_minted."
_MINTED_NAME = re.compile(f"minted-([0-9a-f]{{{2 * keys.ID_BYTES}}})")


class Stored(NamedTuple):
    key: bytes
    token: v1.Token
    # The key of the token that minted it, if one did.
    maker: bytes = b""


def key_of(secret: str) -> bytes:
    # A long random secret needs no slow hash, and looking up its hash leaks nothing by timing.
    if secret.startswith(MINTED_SECRET):
        return keys.minted_token(keys.digest(secret))
    return keys.access_token(hashlib.sha256(secret.encode()).digest())


def minted_name(key: bytes) -> str:
    """A minted token's name spells its key, so that no index of names is needed."""
    return f"minted-{keys.trailing_id(key).hex()}"


def minted_key(name: str) -> bytes | None:
    found = _MINTED_NAME.fullmatch(name)
    return keys.minted_token(bytes.fromhex(found[1])) if found else None


def load(txn: Reader, key: bytes) -> Stored | None:
    return None if (value := txn.get(key)) is None else parse(key, value)


def parse(key: bytes, value: bytes) -> Stored:
    if keys.table_of(key) == keys.ACCESS_TOKEN:
        return Stored(key, integrity.unseal(v1.Token, key, value))
    row = integrity.unseal(MintedRow, key, value)
    return Stored(key, row.token, row.maker)


def named(txn: Reader) -> Iterator[Stored]:
    """A damaged token opens nothing, and must not keep the others from being revoked."""
    for sha256, value in txn.scan(keys.ACCESS_TOKEN):
        if stored := integrity.unless_damaged(parse, keys.access_token(sha256), value):
            yield stored


def has_expired(txn: Reader, token: v1.Token) -> bool:
    return token.HasField("expires_at") and times.nanos(token.expires_at) <= txn.now


def save(txn: Writer, stored: Stored) -> None:
    """The seal keeps damage from widening a token, and the first release from reading it at all."""
    key, token, maker = stored
    is_named = keys.table_of(key) == keys.ACCESS_TOKEN
    row = token if is_named else MintedRow(token=token, maker=maker)
    txn.put(key, integrity.seal(key, row.SerializeToString()))
    for entry in index_entries(stored):
        txn.put(entry, b"")


def index_entries(stored: Stored) -> Iterator[bytes]:
    key, token, _ = stored
    if token.HasField("expires_at"):
        yield keys.timer(times.nanos(token.expires_at), key, keys.TOKEN_TIMER)
    if token.user:
        yield keys.token_owner(keys.user_owner(token.namespaces[0], token.user), key)
    if token.thread_uid:
        yield keys.token_owner(keys.thread_owner(bytes.fromhex(token.thread_uid)), key)


def keys_confined_to(txn: Reader, owner: bytes) -> list[bytes]:
    """`owner` is a thread's, or the prefix of a user's owners in all apps."""
    return [key for key, _ in txn.scan(keys.token_owner(owner))]


def remove(txn: Writer, key: bytes) -> None:
    """Remove a token that no call can be using, such as one that has expired."""
    if stored := integrity.unless_damaged(load, txn, key):
        for entry in index_entries(stored):
            txn.delete(entry)
    txn.delete(key)


def revoke(txn: Writer, key: bytes) -> None:
    remove(txn, key)
    txn.put(keys.LAST_REVOCATION, keys.new_id(txn.now))


def revoke_confined_to(txn: Writer, owner: bytes) -> None:
    for key in txn.prefetch(keys_confined_to(txn, owner), lambda txn, key: txn.get(key)):
        revoke(txn, key)
        txn.delete(keys.token_owner(owner, key))  # A damaged row names none of its entries.
