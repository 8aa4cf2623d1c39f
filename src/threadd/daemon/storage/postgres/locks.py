"""The advisory locks under which a commit checks what it read, and writes.

The locks form a tree: the store, a table, the prefixes under which that table is scanned, and a
key. An access takes a shared lock on every node above its own. On its own node, a get takes a
shared lock, and a write or a scan an exclusive one. So writes under one prefix do not wait for each
other, but a scan excludes them. Any choice of prefixes is correct; a poor one makes commits wait.
"""

import hashlib
from collections import Counter

from threadd.daemon.storage import keys
from threadd.daemon.storage.keys import scan_prefixes, table_of
from threadd.daemon.storage.postgres.connections import BigintArray
from threadd.daemon.storage.postgres.writer import Changes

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
        (scan_prefixes(key), True) if key.startswith(_INDEXES) else _key(key, key in changes.values)
        for key in changes.stamps
    ]
    return gets + [(scan_prefixes(seen.prefix), True) for seen in changes.ranges]


def _key(key: bytes, writes: bool) -> _Access:
    if key.startswith(_INDEXES):
        return scan_prefixes(key), False
    return [*scan_prefixes(key), key], writes


def _numbered(accesses: list[_Access]) -> BigintArray:
    """The locks as `threadd.lock` takes them, sorted so that commits do not deadlock."""
    locks = _merged(accesses)
    if len(locks) > _MOST:
        accesses = [(path[:3], exclusive or len(path) > 3) for path, exclusive in accesses]
        locks = _merged(accesses)
    while len(locks) > _MOST:
        [(widest, _)] = Counter(table_of(node) for node in locks).most_common(1)
        locks = {node: exclusive for node, exclusive in locks.items() if table_of(node) != widest}
        locks[widest] = True
    return BigintArray(sorted(_lock_id(node) | exclusive for node, exclusive in locks.items()))


def _merged(accesses: list[_Access]) -> dict[bytes, bool]:
    locks = {node: False for path, _ in accesses for node in path}
    locks.update((path[-1], True) for path, exclusive in accesses if exclusive)
    return locks


def _lock_id(node: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(node, digest_size=8).digest()) >> 2 << 1
