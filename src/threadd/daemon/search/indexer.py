"""Reads threads and turns from the store, and sends them to an index.

The change log says what changed, and the content is read as it is now. A turn that is already gone
is never indexed, and one that is deleted afterwards is removed by a later log entry.
"""

import hashlib
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeVar

from google.protobuf.message import DecodeError

from threadd.common.errors import Error
from threadd.common.search import english
from threadd.daemon.core import changelog, codec, integrity, paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns.history import Span
from threadd.daemon.search.text import content
from threadd.daemon.search.text.index import Document, Owner, family_of
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Pair, Reader
from threadd.daemon.storage.rows_pb2 import Change, SegmentRow, TurnRow
from threadd.daemon.workers.process import Worker

log = logging.getLogger(__name__)

_ENTRIES = 512
_TURNS = 256
_BYTES = 256 * 1024
_LAST_SEQ = keys.TO_THE_END - 1
_DAY_SECONDS = 24 * 3600


class Sink(Protocol):
    """What follows the store: the index of words, or that of vectors. It lives in a worker."""

    def bookmark(self) -> bytes | None:
        """The log position saved by the last commit, or None if all must be added anew."""

    def add(self, documents: Iterable[Document]) -> None: ...

    def remove(self, spans: Iterable[tuple[bytes, int, int]]) -> None: ...

    def commit(self, position: bytes) -> None: ...


S = TypeVar("S", bound=Sink)


class _Fields(NamedTuple):
    owner: Owner
    title: str
    summary: str


# A segment's turns, as pairs of a seq's key and a serialized row. Plain tuples pickle fastest.
_StoredTurns = tuple[Owner, list[Pair]]


@dataclass
class Batch:
    """The changes to the index that a run of log entries calls for."""

    position: int = 0
    appended: list[Span] = field(default_factory=list)
    # A span with seq 0 stands for a thread's title and summary.
    removed: list[Span] = field(default_factory=list)
    # The uids of the threads whose title and summary must be indexed again.
    described: set[bytes] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.appended or self.removed or self.described)


def bookmark(txn: Reader, position: int) -> bytes:
    """The position and a digest of its log entry, which reveals a store replaced by an old copy."""
    entries = txn.read_log(position - 1, 1) if position > txn.log_floor() else []
    digests = (hashlib.blake2b(entry.payload, digest_size=8).digest() for entry in entries)
    return keys.number(position) + b"".join(digests)


def resume_at(txn: Reader, saved: bytes | None) -> int | None:
    """The position of a bookmark, if the log can be followed from there."""
    if saved is None:
        return None
    position = keys.parse_number(saved)
    reachable = txn.log_reaches(position)
    return position if reachable and saved.startswith(bookmark(txn, position)) else None


def batch_after(txn: Reader, position: int, rebuilt_for: bytes | None) -> Batch | None:
    """The next batch, or None if the index must be rebuilt instead."""
    if not txn.log_reaches(position):
        return None
    entries = txn.read_log(position, _ENTRIES)
    batch = Batch(entries[-1].position if entries else txn.log_head())
    for entry in entries:
        change = integrity.unless_damaged(integrity.parse, Change, entry.payload)
        if change is None or changelog.asks_for_reindex(change, rebuilt_for):
            return None
        _add_change(batch, change)
    return batch


def _add_change(batch: Batch, change: Change) -> None:
    event = change.event
    match event.WhichOneof("kind"):
        case None if change.HasField("freed"):
            batch.removed.append(Span(change.segment, change.freed.first, change.freed.last))
            if change.rewritten:
                batch.appended.append(batch.removed[-1])
        case "appended":
            seqs = event.appended.range
            batch.appended.append(Span(change.segment, seqs.first, seqs.last))
            if seqs.first == 1:  # The thread has a new root segment, and so a new family.
                _reindex_fields(batch, change.uid)
        case "created" | "deleted" | "redacted":
            _reindex_fields(batch, change.uid)
        case "updated" if {"title", "summary"}.intersection(event.updated.fields):
            _reindex_fields(batch, change.uid)
        case "truncated" if event.truncated.range.first == 1:
            _reindex_fields(batch, change.uid)


def _reindex_fields(batch: Batch, uid: bytes) -> None:
    if uid not in batch.described:
        batch.described.add(uid)
        batch.removed.append(Span(uid, 0, 0))


async def apply(store: Store, worker: Worker[S], batch: Batch) -> None:
    described = await paging.read_each(store.engine, _fields, list(batch.described))
    if batch.removed or described:
        await worker.call(_update, batch.removed, [fields for fields in described if fields])
    spans = _joined(batch.appended)
    while spans:
        turns, spans = await store.read(_some_turns, spans)
        await worker.call(_add_turns, turns)


def _joined(spans: list[Span]) -> list[Span]:
    """Join the spans that follow one another, since each costs a lookup and a seek."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and (last := joined[-1]).segment == span.segment and last.last + 1 == span.first:
            joined[-1] = Span(span.segment, last.first, span.last)
        else:
            joined.append(span)
    return joined


async def index_all(store: Store, worker: Worker[S]) -> None:
    """Fill an empty index. A turn appended meanwhile may be added twice, which searches allow."""
    async for page in paging.scan(store.engine, keys.THREAD):
        await apply(store, worker, Batch(described={uid for uid, _ in page}))
    async for page in paging.scan(store.engine, keys.SEGMENT):
        spans = [Span(segment, 1, _LAST_SEQ) for segment, _ in page]
        await apply(store, worker, Batch(appended=spans))


def _fields(txn: Reader, uid: bytes) -> _Fields | None:
    if (row := threads.if_sound(txn, uid)) is None:
        return None
    title = "" if row.info.title_generated else row.info.title
    if not (title or row.info.summary):
        return None
    return _Fields(Owner(uid, row.namespace, family_of(row.root or uid)), title, row.info.summary)


def _some_turns(txn: Reader, spans: list[Span]) -> tuple[list[_StoredTurns], list[Span]]:
    """The first turns of the spans, and the spans that are left."""
    turns: list[_StoredTurns] = []
    count = size = 0

    def look(txn: Reader, numbered: tuple[int, Span]) -> None:
        segment, first, last = numbered[1]
        if txn.get(keys.segment(segment)) is not None:
            next(txn.scan(keys.turns(segment), keys.number(first), keys.number(last + 1)), None)

    for at, (segment, first, last) in txn.prefetch(enumerate(spans), look):
        if (value := txn.get(keys.segment(segment))) is None:
            continue
        if (row := integrity.unless_damaged(integrity.parse, SegmentRow, value)) is None:
            log.error("segment %s is damaged, and is not searched", segment.hex())
            continue
        pairs: list[Pair] = []
        turns.append((Owner(segment, row.namespace, family_of(row.root)), pairs))
        for pair in txn.scan(keys.turns(segment), keys.number(first), keys.number(last + 1)):
            if count >= _TURNS or size >= _BYTES:
                return turns, [Span(segment, keys.parse_number(pair[0]), last), *spans[at + 1 :]]
            pairs.append(pair)
            count, size = count + 1, size + len(pair[1])
    return turns, []


def _update(index: Sink, removed: Sequence[Span], described: Sequence[_Fields]) -> None:
    index.remove(removed)
    for owner, title, summary in described:
        index.add([Document(owner, 0, "", title, content.TITLE_WEIGHT)])
        index.add([Document(owner, 0, "", summary, content.SUMMARY_WEIGHT)])


def _add_turns(index: Sink, turns: Sequence[_StoredTurns]) -> None:
    index.add(document for owner, pairs in turns for document in _documents(owner, pairs))


def _documents(owner: Owner, pairs: list[Pair]) -> Iterator[Document]:
    for key, value in pairs:
        seq = keys.parse_number(key)
        try:
            row = TurnRow.FromString(value)
            turn = None if row.is_event else codec.decode_turn(seq, row)
        except (Error, DecodeError):
            log.error("turn %d of segment %s is damaged, and is not searched", seq, owner.id.hex())
        else:
            if turn is not None:
                text, weight = content.searchable(turn)
                month = _month(turn.created_at.seconds // _DAY_SECONDS)
                yield Document(
                    owner, seq, turn.role, text, weight, row.messages, turn.author, month
                )


@lru_cache(maxsize=256)
def _month(day: int) -> str:
    moment = time.gmtime(day * _DAY_SECONDS)
    return f"{english.MONTHS[moment.tm_mon - 1]} {moment.tm_year}"
