"""Stores the message lists of LangGraph's TranscriptChannel, to which checkpoints only point.

The docstring of LangGraph's `_TranscriptWrite` says how a saver must treat them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langgraph.checkpoint.base import ChannelVersions, TranscriptConflictError
from langgraph.checkpoint.serde.types import (
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)

from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _read as reading
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Row, Transcript
from threadd.integrations.langgraph._nodes import POINTER, Node
from threadd.integrations.langgraph._thread import Thread


class Stored(NamedTuple):
    """A transcript with its lists loaded. The version is 0 if it is not stored."""

    version: int
    fork: list[Any] | None
    ids: list[Node]
    values: list[bytes]


def pointer(node: Node | None) -> _TranscriptRef | None:
    return _TranscriptRef(*node[1:]) if isinstance(node, list) and node[0] == POINTER else None


async def load(thread: Thread, namespace: str, id: str) -> Stored:
    key = layout.transcript(namespace, id)
    if (record := (await thread.get(key)).get(key)) is None:
        return Stored(0, None, [], [])
    fork, ids, values = layout.transcript_in(record)
    return Stored(record.version, fork, await thread.items(ids), await thread.items(values))


def save(edit: Edit, namespace: str, id: str, stored: Stored) -> Transcript:
    key, sequence = layout.transcript(namespace, id), edit.encoder.sequence
    transcript = Transcript(stored.fork, sequence(stored.ids), sequence(stored.values))
    edit.put(key, transcript)
    edit.expected[key] = stored.version
    return transcript


def extended(edit: Edit, stored: Stored, entries: Sequence[_TranscriptEntry]) -> Stored:
    return stored._replace(
        ids=[*stored.ids, *(edit.encoder.encode(entry.message_id) for entry in entries)],
        values=stored.values + edit.encoder.digests([entry.value for entry in entries]),
    )


async def get(thread: Thread, namespace: str, ref: _TranscriptRef) -> _Transcript:
    if transcript := await thread.attempt(lambda: read(thread, namespace, ref)):
        return transcript
    raise ValueError(f"transcript {ref.transcript_id} is not stored, nor is its thread")


async def read(thread: Thread, namespace: str, ref: _TranscriptRef) -> _Transcript:
    stored, head = await load(thread, namespace, ref.transcript_id), ref.head
    if not 0 <= head <= len(stored.ids):
        raise ValueError(f"transcript {ref.transcript_id} has no entry {head}")
    both = await thread.decode([*stored.ids[:head], *stored.values[:head]])
    entries = [_TranscriptEntry(i + 1, both[i], both[head + i]) for i in range(head)]
    shared = stored.fork[1] if stored.fork else 0
    return _Transcript(ref.transcript_id, entries, len(stored.ids) > max(head, shared))


async def write(
    thread: Thread, edit: Edit, row: Row, given: Mapping[str, Any], new_versions: ChannelVersions
) -> dict[str, list[bytes]]:
    """Add the entries of a checkpoint's transcripts, and return each channel's messages."""
    parent = await reading.find(thread, row.namespace, row.parent) if row.parent else None
    heads = dict(filter(None, map(pointer, parent.row.values.values()))) if parent else {}
    replayed = await reading.find(thread, row.namespace, row.id)
    messages, seen = {}, set()
    for channel, value in given.items():
        id, head = value.transcript_id, value.head
        write = _TranscriptWrite(id, head, head) if isinstance(value, _TranscriptRef) else value
        ids = [entry.message_id for entry in write.entries]
        _require(id not in seen, id, "is written twice in one checkpoint")
        _require(all(isinstance(i, str) and i for i in ids), id, "has an entry with no message_id")
        seen.add(id)
        stored = await load(thread, row.namespace, id)
        if replayed:
            same = pointer(replayed.row.values.get(channel)) == (id, head)
            _require(same, id, "is not where this checkpoint pointed when it was first put")
            if ids != await thread.decode(
                [node for e in write.entries for node in stored.ids[e.seq - 1 : e.seq]]
            ):
                raise TranscriptConflictError(f"transcript {id} holds other entries")
        elif channel not in new_versions:
            _check_fork(write, stored)
            carried = not ids and stored.version and 0 <= write.base == head <= len(stored.ids)
            _require(carried, id, "must be stored through its head, as its channel is unchanged")
        else:
            start = await _start(thread, row.namespace, write, stored, heads)
            stored = extended(edit, start, write.entries)
            if ids or not stored.version:
                save(edit, row.namespace, id, stored)
        messages[channel] = stored.values[:head]
    return messages


async def _start(
    thread: Thread, namespace: str, write: _TranscriptWrite, stored: Stored, heads: dict[str, int]
) -> Stored:
    """Validate the write, and return the transcript that its entries extend."""
    id, base, source = write.transcript_id, write.base, write.parent_transcript_id
    _check_fork(write, stored)
    seqs = [entry.seq for entry in write.entries]
    gapless = base <= write.head and seqs == list(range(base + 1, write.head + 1))
    _require(gapless, id, f"needs exactly the entries {base + 1} to {write.head}")
    if stored.version:
        _require(heads.get(id) == base, id, f"is not at {base} in the parent checkpoint")
        if seqs and len(stored.ids) > base:
            raise TranscriptConflictError(f"transcript {id} has an entry {base + 1} already")
        return stored
    _require(base == (write.fork_seq or 0), id, f"is new, and cannot begin at {base}")
    if source is None:
        return stored
    _require(0 <= base <= heads.get(source, -1), id, "forks from what its parent checkpoint lacks")
    shared = await load(thread, namespace, source)
    return Stored(0, [source, base], shared.ids[:base], shared.values[:base])


def _check_fork(write: _TranscriptWrite, stored: Stored) -> None:
    id, fork = write.transcript_id, [write.parent_transcript_id, write.fork_seq]
    _require(fork.count(None) != 1, id, "needs both parent_transcript_id and fork_seq, or neither")
    _require(None in fork or not stored.version or fork == stored.fork, id, "was forked elsewhere")


def _require(condition: object, id: str, problem: str) -> None:
    if not condition:
        raise ValueError(f"transcript {id} {problem}")
