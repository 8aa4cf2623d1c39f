"""The keys and values of the records that the saver keeps in a thread."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from langgraph.checkpoint.base import writes_sort_key

from threadd import InvalidInput, v1
from threadd.formats.checkpoints import EPOCH as _EPOCH
from threadd.integrations.langgraph._nodes import Node
from threadd.integrations.langgraph._record_format import unpack

CHECKPOINTS = b"lg/c"  # + namespace, id, then \0, task, index -> Write; or \1 -> Row
NODES = b"lg/n"  # + digest -> a node
RUNS = b"lg/r"  # + digest of a run's id -> nothing; marks that the run wrote to this thread
TRANSCRIPTS = b"lg/t"  # + namespace, digest of its id -> Transcript
# EPOCH is rewritten whenever nodes are deleted or redacted, which invalidates caches. With an
# encrypting serializer, it holds the salt of the digests.
EPOCH = _EPOCH
# The id of the newest root checkpoint, whose messages the turns show.
LATEST = b"lg/L"
# Every write rewrites TOUCH, so that pruning can detect a concurrent write.
TOUCH = b"lg/T"

_WRITE, _ROW, _END = b"\0", b"\1", b"\2"


class History(NamedTuple):
    """What a DeltaChannel is rebuilt from: a value, and the task and value of each later write."""

    seed: Node | None
    writes: list[tuple[str, Node]]


class Row(NamedTuple):
    namespace: str
    id: str
    parent: str | None
    # The serializer's type and bytes for the checkpoint without its values.
    rest: tuple[str, bytes]
    metadata: Node
    values: dict[str, Node]
    # The history of each DeltaChannel, copied here when the parent is deleted.
    inherited: dict[str, History] | None = None

    @property
    def key(self) -> bytes:
        return checkpoint(self.namespace, self.id) + _ROW


class Write(NamedTuple):
    task_path: str
    task_id: str
    position: int
    channel: str
    value: Node

    def key(self, namespace: str, id: str) -> bytes:
        place = digest(self.task_id)[:10] + self.position.to_bytes(4, signed=True)
        return checkpoint(namespace, id) + _WRITE + place


class Transcript(NamedTuple):
    # The transcript and seq that it was forked at.
    fork: list[Any] | None
    # These two lists have an item for each entry, including those from before the fork.
    ids: Node
    values: Node


class Entry(NamedTuple):
    """A checkpoint with its pending writes, in the order in which they apply."""

    row: Row
    writes: list[Write]

    def roots(self) -> Iterator[Node]:
        yield self.row.metadata
        yield from self.row.values.values()
        yield from (write.value for write in self.writes)
        for seed, writes in (self.row.inherited or {}).values():
            yield from [] if seed is None else [seed]
            yield from (value for _, value in writes)


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def checkpoints(namespace: str | None) -> bytes:
    return CHECKPOINTS if namespace is None else CHECKPOINTS + _space(namespace)


def checkpoint(namespace: str, id: str) -> bytes:
    """The lowest key of a checkpoint's records."""
    if not id.isprintable():
        raise InvalidInput(f"the checkpoint id {id!r} has a control character")
    return checkpoints(namespace) + id.encode()


def upper_bound(namespace: str, id: str) -> bytes:
    """A key above a checkpoint's records, and below those of any newer one."""
    return checkpoint(namespace, id) + _END


def owner(key: bytes) -> bytes:
    """The `checkpoint` key to which a Row's or Write's key belongs."""
    start = len(CHECKPOINTS) + (17 if key[len(CHECKPOINTS)] else 1)
    end = key.find(_WRITE, start)
    return key[:end]  # a Row's key has no _WRITE, so `end` is -1 and this drops _ROW


def is_row(key: bytes) -> bool:
    return len(key) == len(owner(key)) + 1


def transcript(namespace: str, id: str) -> bytes:
    return TRANSCRIPTS + _space(namespace) + digest(id)


def run(id: object) -> bytes:
    return RUNS + digest(str(id))


def write_in(record: v1.Record) -> Write:
    return Write(*unpack(record.value))


def transcript_in(record: v1.Record) -> Transcript:
    return Transcript(*unpack(record.value))


def entries(descending: Iterable[v1.Record]) -> list[Entry]:
    """Group records by checkpoint, leaving out writes whose checkpoint has not yet arrived."""
    found: dict[bytes, Entry] = {}
    for record in descending:
        if is_row(record.key):
            found[owner(record.key)] = Entry(Row(*unpack(record.value)), [])
        elif entry := found.get(owner(record.key)):
            entry.writes.append(write_in(record))
    for entry in found.values():
        entry.writes.sort(key=lambda write: writes_sort_key(*write[:3]))
    return list(found.values())


def _space(namespace: str) -> bytes:
    return b"\1" + digest(namespace) if namespace else b"\0"
