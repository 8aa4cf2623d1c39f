"""A thread's own state, as a persistent hash trie.

Nodes are named by their content and reference-counted, so a version of the state is one 16-byte
root. Marking it at a turn, or handing it to a fork, copies nothing. The empty root is b"".
"""

import hashlib
from collections.abc import Iterator, Mapping

from threadd.daemon.core import integrity
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import StateEntry, StateNode

_WAYS = 16
_LEAF_ENTRIES = 16
# A longer value gets a node of its own, so that a change to its neighbour does not copy it.
_INLINE_CHARACTERS = 128


def get(txn: Reader, root: bytes, key: str) -> str | None:
    txn.pace()  # A loop over many keys reads no row while the state is empty.
    depth = 0
    while root:
        node = load(txn, root)
        if not node.children:
            return next((value_of(txn, entry) for entry in node.entries if entry.key == key), None)
        root = node.children[_way(key, depth)]
        depth += 1
    return None


def items(txn: Reader, root: bytes) -> Iterator[tuple[str, str]]:
    return ((entry.key, value_of(txn, entry)) for entry in _entries(txn, root))


def differing_keys(txn: Reader, left: bytes, right: bytes) -> list[str]:
    """It skips the subtrees that the two share, so it costs about as much as the changes did."""
    if left == right:
        return []
    nodes = [load(txn, root) if root else StateNode() for root in (left, right)]
    if all(node.children for node in nodes):
        pairs = zip(nodes[0].children, nodes[1].children, strict=True)
        return [key for pair in pairs for key in differing_keys(txn, *pair)]
    one, other = ({(e.key, e.value, e.node) for e in _entries(txn, r)} for r in (left, right))
    return list({key for key, _, _ in one ^ other})


def changed(txn: Writer, root: bytes, changes: Mapping[str, str | None]) -> bytes:
    """A new root with the changes, where None deletes. The caller must `retain` or `swap` it."""
    return _changed(txn, root, changes, 0) if changes else root


def swap(txn: Writer, old: bytes, new: bytes) -> bytes:
    """Move one reference from `old` to `new`, and return `new`."""
    if old != new:
        retain(txn, new)
        release(txn, old)
    return new


def retain(txn: Writer, node: bytes) -> None:
    if node:
        txn.put(keys.state_count(node), keys.number(count(txn, node) + 1))


def release(txn: Writer, node: bytes) -> None:
    if not node:
        return
    if (left := count(txn, node) - 1) > 0:
        txn.put(keys.state_count(node), keys.number(left))
        return
    # The hash is not checked, so that a damaged node can be freed with what it still points to.
    value = txn.get(keys.state_node(node)) or b""
    stored = integrity.unless_damaged(integrity.parse, StateNode, value)
    for child in pointers(stored) if stored else ():
        release(txn, child)
    txn.delete(keys.state_count(node))
    txn.delete(keys.state_node(node))


def count(txn: Reader, node: bytes) -> int:
    return int.from_bytes(txn.get(keys.state_count(node)) or b"")


def load(txn: Reader, node: bytes) -> StateNode:
    if (value := txn.get(keys.state_node(node))) is None or name_of(value) != node:
        raise integrity.damaged("part of a thread's state is missing, or fails its checksum")
    return StateNode.FromString(value)


def pointers(node: StateNode) -> list[bytes]:
    return [child for child in (*node.children, *(e.node for e in node.entries)) if child]


def name_of(serialized: bytes) -> bytes:
    return hashlib.sha256(serialized).digest()[: keys.ID_BYTES]


def _entries(txn: Reader, root: bytes) -> Iterator[StateEntry]:
    if root:
        node = load(txn, root)
        yield from node.entries
        for child in node.children:
            yield from _entries(txn, child)


def value_of(txn: Reader, entry: StateEntry) -> str:
    return load(txn, entry.node).value if entry.node else entry.value


def _way(key: str, depth: int) -> int:
    return int(keys.digest(key).hex()[depth], _WAYS)


def _changed(txn: Writer, root: bytes, changes: Mapping[str, str | None], depth: int) -> bytes:
    node = load(txn, root) if root else StateNode()
    if node.children:
        ways: dict[int, dict[str, str | None]] = {}
        for key, value in changes.items():
            txn.pace()
            ways.setdefault(_way(key, depth), {})[key] = value
        for way, below in ways.items():
            node.children[way] = _changed(txn, node.children[way], below, depth + 1)
        return _intern(txn, node) if any(node.children) else b""
    entries = [entry for entry in node.entries if entry.key not in changes]
    entries += [_entry(txn, key, value) for key, value in changes.items() if value is not None]
    return _build(txn, entries, depth)


def _build(txn: Writer, entries: list[StateEntry], depth: int) -> bytes:
    if not entries:
        return b""
    if len(entries) <= _LEAF_ENTRIES:
        return _intern(txn, StateNode(entries=sorted(entries, key=lambda entry: entry.key)))
    ways: list[list[StateEntry]] = [[] for _ in range(_WAYS)]
    for entry in entries:
        txn.pace()
        ways[_way(entry.key, depth)].append(entry)
    return _intern(txn, StateNode(children=[_build(txn, way, depth + 1) for way in ways]))


def _entry(txn: Writer, key: str, value: str) -> StateEntry:
    txn.pace()
    if len(value) <= _INLINE_CHARACTERS:
        return StateEntry(key=key, value=value)
    return StateEntry(key=key, node=_intern(txn, StateNode(value=value)))


def _intern(txn: Writer, node: StateNode) -> bytes:
    serialized = node.SerializeToString()
    name = name_of(serialized)
    if txn.get(keys.state_count(name)) is None:
        txn.put(keys.state_node(name), serialized)
        txn.put(keys.state_count(name), keys.number(0))
        for child in pointers(node):
            retain(txn, child)
    return name
