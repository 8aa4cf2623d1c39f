"""The records of a LangGraph thread."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from langgraph.checkpoint.base import writes_sort_key

from threadd import InvalidInput, v1
from threadd.integrations.langgraph._nodes import Node
from threadd.integrations.langgraph._record_format import unpack

CHECKPOINTS = b"lg/c"  # namespace, id, then \0, task, index: Write; or \1: Row
NODES = b"lg/n"  # digest: a node
RUNS = b"lg/r"  # digest of a run's id: nothing; the run may have checkpoints here
TRANSCRIPTS = b"lg/t"  # namespace, digest of its id: Transcript
# Put again whenever nodes are deleted. With an encrypting serializer, it holds the digests' salt.
EPOCH = b"lg/E"
# The id of the newest root checkpoint, whose messages the turns show.
LATEST = b"lg/L"
# Put by every write, so that pruning can tell that none came between.
TOUCH = b"lg/T"

_WRITE, _ROW, _PAST = b"\0", b"\1", b"\2"


class Past(NamedTuple):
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
    # Once its parent is deleted, the Past that its ancestors gave each channel.
    inherited: dict[str, Past] | None = None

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
    # Lists with an item for each entry, those that it shares included.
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


def past(namespace: str, id: str) -> bytes:
    """A key above a checkpoint's records, and below those of any newer one."""
    return checkpoint(namespace, id) + _PAST


def owner(key: bytes) -> bytes:
    """What `checkpoint` gives for the checkpoint of this Row or Write."""
    start = len(CHECKPOINTS) + (17 if key[len(CHECKPOINTS)] else 1)
    end = key.find(_WRITE, start)
    return key[:end]  # without a mark of a write, all but the mark of a row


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
    """Writes may arrive before their checkpoint, and stay unseen until it does."""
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
