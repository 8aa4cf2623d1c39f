"""The collector frees the turns, records and blobs that nothing holds, in bounded steps."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import MIB
from threadd.daemon.core import artifacts, changelog, peers, records
from threadd.daemon.core.state import trie
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, any_under, first
from threadd.daemon.storage.rows_pb2 import Change, SegmentRow, TurnRow

T = TypeVar("T")

# One step's work, counted in turns. A large turn or a segment counts for several.
_STEP = 250
_BYTES_PER_UNIT = 4 * MIB // _STEP
_SEGMENT_UNITS = 4
_COLLECTABLE_AT_ONCE = 4096


def has_work(txn: Reader) -> bool:
    tables = (keys.UNREFERENCED_SEGMENT, keys.UNREFERENCED_RECORDS, keys.UNREFERENCED_BLOB)
    return any(any_under(txn, table) for table in tables)


async def collect(store: Store) -> bool:
    """Free all that can be freed now. Return False if a backup made it leave blobs.

    What a reader has pinned stays for a later call. What is deleted meanwhile may stay too, or busy
    writers could keep this from ever returning. So does what is damaged: see `report_damage`.
    """
    async with store.collecting:
        damaged = await _collect_segments(store)
        while await store.read(any_under, keys.UNREFERENCED_RECORDS):
            await _paced(store.write(_free_records))
        is_done = await _collect_blobs(store)
    store.unfreeable = damaged
    return is_done


def report_damage(store: Store) -> None:
    """Raise if the last collection had to leave deleted turns."""
    if store.unfreeable:
        raise failure(
            Reason.DAMAGED,
            f"the deleted turns of segment {min(store.unfreeable).hex()} are damaged, and cannot be"
            " freed, though all else was; run `threadd verify`",
        )


async def _collect_segments(store: Store) -> set[bytes]:
    """Return the segments that are too damaged to free."""
    damaged: set[bytes] = set()
    while segments := await _collectable(store, keys.UNREFERENCED_SEGMENT, damaged):
        is_all = len(segments) < _COLLECTABLE_AT_ONCE
        while segments:
            segments, skipped = await _paced(store.write(_step, segments, store.pins.pinned))
            damaged.update(skipped)
            crash_point("while_freeing")
        if is_all:
            break
    return damaged


async def _collect_blobs(store: Store) -> bool:
    while not store.pins.holds_blobs:
        blobs = await _collectable(store, keys.UNREFERENCED_BLOB)
        for sha256 in blobs:
            if sha256 not in store.pins.pinned and not await discard_if_unused(store, sha256):
                return False
        if len(blobs) < _COLLECTABLE_AT_ONCE:
            return True
    return False


async def _paced(step: Awaitable[T]) -> T:
    """Run the step, then pause as long as it took, so that waiting calls can run to their end."""
    began = time.thread_time()
    result = await step
    await asyncio.sleep(max(time.thread_time() - began, 0.001))
    return result


@asynccontextmanager
async def storing_blob(store: Store, sha256: bytes, upload: Path) -> AsyncIterator[None]:
    """Store a blob, for the block to refer to.

    The blob is queued for the collector first, so that a crash cannot leave it behind. No blob is
    discarded unless it is queued: a store that has lost its rows would find them all unused.
    """
    async with store.blob_lock(sha256):
        with store.pins.blob(sha256):
            await store.write(lambda txn: txn.put(keys.unreferenced_blob(sha256), b""))
            await store.engine.blobs.keep(sha256, upload)
            yield


def confirm_blob(txn: Writer, sha256: bytes) -> None:
    """Take a blob off the collector's queue, if it has a use."""
    if any_under(txn, keys.blob_uses(sha256)):
        txn.delete(keys.unreferenced_blob(sha256))


async def discard_if_unused(store: Store, sha256: bytes) -> bool:
    """Settle a queued blob. Return False if it must stay queued because a backup runs.

    Its UNREFERENCED_BLOB key goes last, so that after a crash this is tried again.
    """
    key = keys.unreferenced_blob(sha256)
    async with store.blob_lock(sha256):
        if await store.read(lambda txn: txn.get(key)) is None:
            return True
        if await store.read(any_under, keys.blob_uses(sha256)):
            await store.write(confirm_blob, sha256)
            return True
        if store.pins.holds_blobs:
            return False
        crash_point("before_unlink")
        await store.engine.blobs.discard(sha256)
        await store.write(lambda txn: txn.delete(key))
        # Another daemon may have stored the blob and queued it again since the discard.
        if store.peers:
            await store.engine.blobs.discard(sha256)
    return True


async def _collectable(store: Store, table: bytes, skipped: Collection[bytes] = ()) -> list[bytes]:
    """Some unpinned entries of the table, after other daemons had time to announce their pins."""

    def unpinned(txn: Reader) -> list[bytes]:
        kept = {*store.pins.pinned, *skipped}
        unreferenced = (rest for rest, _ in txn.scan(table) if rest not in kept)
        return list(islice(unreferenced, _COLLECTABLE_AT_ONCE))

    found = await store.read(unpinned)
    if found and store.peers:
        await asyncio.sleep(peers.GRACE_SECONDS)
    return found


def _free_records(txn: Writer) -> None:
    budget = _STEP
    while budget > 0 and (unreferenced := first(txn.scan(keys.UNREFERENCED_RECORDS))):
        if (freed := records.drop(txn, unreferenced[0], budget)) < budget:
            txn.delete(keys.unreferenced_records(unreferenced[0]))
        budget -= freed + 1


def _step(
    txn: Writer, segments: list[bytes], pinned: Collection[bytes | None]
) -> tuple[list[bytes], list[bytes]]:
    """Free turns of some of the segments. Return those that are left, and those that are damaged.

    The caller finds them in a separate read. On PostgreSQL, a scan here would conflict with every
    Delete.
    """
    budget, left = _STEP, segments.copy()
    while budget > 0 and left:
        segment = left.pop()
        budget -= 1
        if segment not in pinned and txn.get(keys.unreferenced_segment(segment)) is not None:
            try:
                with txn.savepoint():
                    row = history.load_segment(txn, segment)
                    budget = _trim(txn, row, segment, budget - _SEGMENT_UNITS)
            except (Error, DecodeError) as error:
                if isinstance(error, Error) and error.reason != Reason.DAMAGED:
                    raise
                return left, [segment]
            if txn.get(keys.unreferenced_segment(segment)) is not None:
                left.append(segment)
            elif row.parent and txn.get(keys.segment(segment)) is None:
                left.append(row.parent)
    return left, []


def _trim(txn: Writer, row: SegmentRow, segment: bytes, budget: int) -> int:
    """Free the segment's turns from its end down to the last held one. Return the budget left."""
    longest = first(txn.scan(keys.holds(segment), reverse=True))
    needed = keys.parse_hold(longest[0])[0] if longest else row.base
    freed = v1.Range()
    doomed: list[tuple[int, TurnRow]] = []
    is_all = True
    for seq, value in _turns_above(txn, segment, needed):
        if budget <= 0 and doomed:
            is_all = False
            break
        doomed.append((seq, TurnRow.FromString(value)))
        budget -= 1 + len(value) // _BYTES_PER_UNIT
    for seq, turn in txn.prefetch(doomed, lambda t, pair: t.get(keys.state_mark(segment, pair[0]))):
        _free(txn, row, segment, seq, turn)
        freed.first, freed.last = seq, freed.last or seq
    if is_all:
        txn.delete(keys.unreferenced_segment(segment))
        if longest is None:
            _remove_segment(txn, row, segment)
    if freed.last:
        changelog.record(txn, Change(namespace=row.namespace, segment=segment, freed=freed))
    return budget


def _turns_above(txn: Reader, segment: bytes, above: int) -> Iterator[tuple[int, bytes]]:
    """The segment's turns after the seq `above`, newest first."""
    if above < keys.TO_THE_END:
        for seq, value in txn.scan(keys.turns(segment), keys.number(above + 1), reverse=True):
            yield keys.parse_number(seq), value


def _free(txn: Writer, row: SegmentRow, segment: bytes, seq: int, turn: TurnRow) -> None:
    txn.delete(keys.turn(segment, seq))
    if turn.is_indexed_summary:
        txn.delete(keys.turn_summary(row.root, keys.place(segment, seq)))
    if turn.id_hash:
        txn.delete(keys.turn_id(row.root, turn.id_hash, keys.place(segment, seq)))
    for artifact in turn.artifacts:
        artifacts.stop_using_in_turn(txn, row, segment, seq, artifact)
    if (mark := txn.get(keys.state_mark(segment, seq))) is not None:
        txn.delete(keys.state_mark(segment, seq))
        trie.release(txn, mark)


def _remove_segment(txn: Writer, row: SegmentRow, segment: bytes) -> None:
    txn.delete(keys.segment(segment))
    if row.parent:
        txn.delete(keys.hold(row.parent, row.base, segment))
        txn.put(keys.unreferenced_segment(row.parent), b"")
