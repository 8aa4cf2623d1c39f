"""Freeing the turns, records and blobs that nothing holds any more, in bounded steps."""

import asyncio
from collections.abc import Collection

from threadd import v1
from threadd.core import artifacts, changes, history, records, state_trie
from threadd.core.store import Store
from threadd.crashpoints import crash_point
from threadd.limits import MIB
from threadd.storage import keys
from threadd.storage.engine import Reader, Writer, any_under, first
from threadd.storage.rows_pb2 import Change, SegmentRow, TurnRow

# One step's work, counted in turns. A large turn or a segment counts for several.
_STEP = 500
_BYTES_PER_UNIT = 8 * MIB // _STEP
_SEGMENT_UNITS = 4


def has_work(txn: Reader) -> bool:
    tables = (keys.LOOSE_SEGMENT, keys.LOOSE_RECORDS, keys.LOOSE_BLOB)
    return any(any_under(txn, table) for table in tables)


async def collect(store: Store) -> None:
    """Free all that can be freed now. What a reader has pinned stays for a later call."""
    while await store.read(_next_loose, store.pins.values()):
        await store.write(_step, store.pins.values())
        crash_point("while_freeing")
        # Callers' writes come first.
        await asyncio.sleep(0.001)
    while await store.read(any_under, keys.LOOSE_RECORDS):
        await store.write(_free_records)
        await asyncio.sleep(0.001)
    while not store.backups and (loose := await store.read(_next_loose_blob)):
        await discard_if_unused(store, loose)


async def discard_if_unused(store: Store, sha256: bytes) -> None:
    """Commit first, unlink after: a crash in between leaves the note to try again."""
    async with store.blob_lock(sha256):
        if not await store.read(any_under, keys.blob_uses(sha256)):
            if store.backups:
                return
            crash_point("before_unlink")
            await store.engine.blobs.discard(sha256)
        await store.write(_forget_loose_blob, sha256)


def _next_loose_blob(txn: Reader) -> bytes | None:
    return next((sha256 for sha256, _ in txn.scan(keys.LOOSE_BLOB)), None)


def _forget_loose_blob(txn: Writer, sha256: bytes) -> None:
    txn.delete(keys.loose_blob(sha256))


def _free_records(txn: Writer) -> None:
    budget = _STEP
    while budget > 0 and (loose := first(txn.scan(keys.LOOSE_RECORDS))):
        if (freed := records.drop(txn, loose[0], budget)) < budget:
            txn.delete(keys.loose_records(loose[0]))
        budget -= freed + 1


def _next_loose(txn: Reader, pinned: Collection[bytes]) -> bytes | None:
    return next((rest for rest, _ in txn.scan(keys.LOOSE_SEGMENT) if rest not in pinned), None)


def _step(txn: Writer, pinned: Collection[bytes]) -> None:
    budget = _STEP
    while budget > 0 and (segment := _next_loose(txn, pinned)):
        budget = _trim(txn, segment, budget - _SEGMENT_UNITS)


def _trim(txn: Writer, segment: bytes, budget: int) -> int:
    """Free the segment's turns from its end down to the last that is held; return what is left."""
    row = history.load_segment(txn, segment)
    longest = first(txn.scan(keys.holds(segment), reverse=True))
    needed = int.from_bytes(longest[0][:8]) if longest else row.base
    freed = v1.Range()
    while needed < keys.TO_THE_END and (last := _last_turn(txn, segment, needed)):
        if budget <= 0 and freed.last:
            break
        seq, value = last
        _free(txn, row, segment, seq, TurnRow.FromString(value))
        freed.first, freed.last = seq, freed.last or seq
        budget -= 1 + len(value) // _BYTES_PER_UNIT
    else:
        txn.delete(keys.loose_segment(segment))
        if longest is None:
            _remove_segment(txn, row, segment)
    if freed.last:
        changes.record(txn, Change(namespace=row.namespace, segment=segment, freed=freed))
    return budget


def _last_turn(txn: Reader, segment: bytes, above: int) -> tuple[int, bytes] | None:
    last = first(txn.scan(keys.turns(segment), keys.number(above + 1), reverse=True))
    return last and (int.from_bytes(last[0]), last[1])


def _free(txn: Writer, row: SegmentRow, segment: bytes, seq: int, turn: TurnRow) -> None:
    txn.delete(keys.turn(segment, seq))
    if turn.id_hash:
        txn.delete(keys.turn_id(row.root, turn.id_hash, keys.place(segment, seq)))
    for artifact in turn.artifacts:
        artifacts.stop_using_in_turn(txn, row, segment, seq, artifact)
    if (mark := txn.get(keys.state_mark(segment, seq))) is not None:
        txn.delete(keys.state_mark(segment, seq))
        state_trie.release(txn, mark)


def _remove_segment(txn: Writer, row: SegmentRow, segment: bytes) -> None:
    txn.delete(keys.segment(segment))
    if row.parent:
        txn.delete(keys.hold(row.parent, row.base, segment))
        txn.put(keys.loose_segment(row.parent), b"")
