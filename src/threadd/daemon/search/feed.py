"""Carries the store's content to the index.

The log says what to look at, and the content is read as it is now. A turn that is gone by then is
never indexed; one that goes later is removed by a later entry.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.message import DecodeError

from threadd.common.errors import Error
from threadd.daemon.core import codec, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns.history import Span
from threadd.daemon.search.slices import IdScan, read_each
from threadd.daemon.search.text import content
from threadd.daemon.search.text.index import Index, Owner, family_of
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change, SegmentRow, TurnRow
from threadd.daemon.workers.process import Worker

log = logging.getLogger(__name__)

_ENTRIES = 512
_TURNS = 256
_BYTES = 256 * 1024
_LAST_SEQ = keys.TO_THE_END - 1


class _Fields(NamedTuple):
    owner: Owner
    title: str
    summary: str


class _StoredTurn(NamedTuple):
    owner: Owner
    seq: int
    row: bytes


@dataclass
class Work:
    """What some entries of the log ask of the index."""

    position: int = 0
    appended: list[Span] = field(default_factory=list)
    # Turns, and with seq 0 titles and summaries.
    removed: list[Span] = field(default_factory=list)
    described: set[bytes] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.appended or self.removed or self.described)


def bookmark(txn: Reader, position: int) -> bytes:
    """The position, with a digest of its entry: an older copy of the store has another there."""
    entries = txn.read_log(position - 1, 1) if position > txn.log_floor() else []
    digests = (hashlib.blake2b(entry.payload, digest_size=8).digest() for entry in entries)
    return keys.number(position) + b"".join(digests)


def resume_at(txn: Reader, marked: bytes | None) -> int | None:
    """The position of a bookmark, if the log can be followed from there."""
    if marked is None:
        return None
    position = int.from_bytes(marked[:8])
    reachable = txn.log_reaches(position)
    return position if reachable and marked.startswith(bookmark(txn, position)) else None


def work_after(txn: Reader, position: int) -> Work | None:
    """The next work; None if the log no longer reaches back that far, or asks for a new index."""
    if not txn.log_reaches(position):
        return None
    entries = txn.read_log(position, _ENTRIES)
    work = Work(entries[-1].position if entries else txn.log_head())
    for entry in entries:
        change = Change.FromString(entry.payload)
        if not change.HasField("event") and not change.HasField("freed"):
            return None
        _note(work, change)
    return work


def _note(work: Work, change: Change) -> None:
    event = change.event
    match event.WhichOneof("kind"):
        case None if change.HasField("freed"):
            work.removed.append(Span(change.segment, change.freed.first, change.freed.last))
        case "appended":
            seqs = event.appended.range
            work.appended.append(Span(change.segment, seqs.first, seqs.last))
            if seqs.first == 1:  # the thread has a new root, so a new family
                _describe_again(work, change.uid)
        case "created" | "deleted":
            _describe_again(work, change.uid)
        case "updated" if {"title", "summary"}.intersection(event.updated.fields):
            _describe_again(work, change.uid)
        case "truncated" if event.truncated.range.first == 1:
            _describe_again(work, change.uid)


def _describe_again(work: Work, uid: bytes) -> None:
    if uid not in work.described:
        work.described.add(uid)
        work.removed.append(Span(uid, 0, 0))


async def send(store: Store, worker: Worker[Index], work: Work) -> None:
    described = await read_each(store, _fields, list(work.described))
    if work.removed or described:
        await worker.call(_revise, work.removed, [fields for fields in described if fields])
    spans = work.appended
    while spans:
        turns, spans = await store.read(_some_turns, spans)
        await worker.call(_add_turns, turns)


async def send_everything(store: Store, worker: Worker[Index]) -> None:
    """Fill an empty index. A turn appended meanwhile may be added twice, which searches allow."""
    uids, segments = IdScan(keys.THREAD), IdScan(keys.SEGMENT)
    while not uids.finished:
        await send(store, worker, Work(described=set(await uids.take(store))))
    while not segments.finished:
        spans = [Span(segment, 1, _LAST_SEQ) for segment in await segments.take(store)]
        await send(store, worker, Work(appended=spans))


def _fields(txn: Reader, uid: bytes) -> _Fields | None:
    if (row := threads.by_uid(txn, uid)) is None:
        return None
    title = "" if row.info.title_generated else row.info.title
    if not (title or row.info.summary):
        return None
    return _Fields(Owner(uid, row.namespace, family_of(row.root or uid)), title, row.info.summary)


def _some_turns(txn: Reader, spans: list[Span]) -> tuple[list[_StoredTurn], list[Span]]:
    """The first turns of the spans, and the spans that are left."""
    turns: list[_StoredTurn] = []
    size = 0

    def look(txn: Reader, numbered: tuple[int, Span]) -> None:
        segment, first, last = numbered[1]
        if txn.get(keys.segment(segment)) is not None:
            next(txn.scan(keys.turns(segment), keys.number(first), keys.number(last + 1)), None)

    for at, (segment, first, last) in txn.ahead(enumerate(spans), look):
        if (value := txn.get(keys.segment(segment))) is None:
            continue
        row = SegmentRow.FromString(value)
        owner = Owner(segment, row.namespace, family_of(row.root))
        for key, turn in txn.scan(keys.turns(segment), keys.number(first), keys.number(last + 1)):
            seq = int.from_bytes(key)
            if len(turns) >= _TURNS or size >= _BYTES:
                return turns, [Span(segment, seq, last), *spans[at + 1 :]]
            turns.append(_StoredTurn(owner, seq, turn))
            size += len(turn)
    return turns, []


def _revise(index: Index, removed: Sequence[Span], described: Sequence[_Fields]) -> None:
    index.remove(removed)
    for owner, title, summary in described:
        index.add(owner, 0, "", title, content.TITLE_WEIGHT)
        index.add(owner, 0, "", summary, content.SUMMARY_WEIGHT)


def _add_turns(index: Index, turns: Sequence[_StoredTurn]) -> None:
    for owner, seq, value in turns:
        try:
            row = TurnRow.FromString(value)
            turn = None if row.is_event else codec.decode_turn(seq, row)
        except (Error, DecodeError):
            log.error("turn %d of segment %s is damaged, and is not searched", seq, owner.id.hex())
        else:
            if turn is not None:
                index.add(owner, seq, turn.role, *content.searchable(turn))
