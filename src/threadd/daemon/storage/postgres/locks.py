"""The advisory locks under which a commit checks what it read, and writes.

The locks form a tree: the store, a table, the key prefixes (*stems*) under which that table is
scanned, and a key. An access takes a shared lock on every node above its own. On its own node, a
get takes a shared lock, and a write or a scan an exclusive one. So writes under one stem do not
wait for each other, but a scan excludes them. Any choice of stems is correct; a poor one only makes
commits wait.
"""

import hashlib
from collections import Counter

from threadd.daemon.storage import keys
from threadd.daemon.storage.postgres.connections import BigintArray
from threadd.daemon.storage.postgres.writer import Changes

# The lengths of each table's stems.
_STEMS = {
    keys.ORDER: (17,),
    keys.TERM: (34,),
    keys.FORK: (17,),
    keys.TURN: (17,),
    keys.HOLD: (17,),
    keys.TURN_ID: (17, 33),
    keys.TURN_ARTIFACT: (17, 33),
    keys.STATE_MARK: (17,),
    keys.SHARED_STATE: (34,),
    keys.RECORD: (18, 34),
    keys.ARTIFACT_USE: (33,),
    keys.REFERENCE: (18, 34),
    keys.REFERENCE_NAME: (18, 34),
    keys.BLOB_USE: (33,),
}
# These tables are only scanned, and are written under a thread row's lock, so keys need no locks.
_INDEXES = (keys.ORDER, keys.TERM)
# PostgreSQL has room for some thousands of locks in all. A larger commit takes fewer, wider ones.
_MOST = 512

# An access is the path of nodes from the root, and whether the last one is locked exclusively.
_Access = tuple[list[bytes], bool]


def to_commit(changes: Changes) -> BigintArray:
    accesses = _reads(changes)
    accesses += [_key(key, writes=True) for key in changes.values if key not in changes.stamps]
    # Locking each topic gives its log entries their positions in the order of their commits.
    topics = {keys.thread(topic) for topic, _ in changes.logged if topic}
    accesses += [_key(key, writes=True) for key in topics if key not in changes.values]
    return _numbered(accesses)


def to_rerun(changes: Changes) -> BigintArray:
    """The locks that keep what an earlier attempt read from changing during the next."""
    return _numbered(_reads(changes))


def _reads(changes: Changes) -> list[_Access]:
    gets = [
        (_stems(key), True) if key.startswith(_INDEXES) else _key(key, key in changes.values)
        for key in changes.stamps
    ]
    return gets + [(_stems(seen.prefix), True) for seen in changes.ranges]


def _key(key: bytes, writes: bool) -> _Access:
    if key.startswith(_INDEXES):
        return _stems(key), False
    return [*_stems(key), key], writes


def _stems(prefix: bytes) -> list[bytes]:
    table = prefix[:1]
    return [b"", table, *[prefix[:n] for n in _STEMS.get(table, ()) if n <= len(prefix)]]


def _numbered(accesses: list[_Access]) -> BigintArray:
    """The locks as `threadd.lock` takes them, sorted so that commits do not deadlock."""
    locks = _merged(accesses)
    if len(locks) > _MOST:
        accesses = [(path[:3], exclusive or len(path) > 3) for path, exclusive in accesses]
        locks = _merged(accesses)
    while len(locks) > _MOST:
        [(widest, _)] = Counter(node[:1] for node in locks).most_common(1)
        locks = {node: exclusive for node, exclusive in locks.items() if node[:1] != widest}
        locks[widest] = True
    return BigintArray(sorted(_lock_id(node) | exclusive for node, exclusive in locks.items()))


def _merged(accesses: list[_Access]) -> dict[bytes, bool]:
    locks = {node: False for path, _ in accesses for node in path}
    locks.update((path[-1], True) for path, exclusive in accesses if exclusive)
    return locks


def _lock_id(node: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(node, digest_size=8).digest()) >> 2 << 1
