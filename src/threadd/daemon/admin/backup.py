"""Backup. Rows go to a temporary file first, so that a slow caller keeps no snapshot open."""

import asyncio
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, Reason
from threadd.common.limits import MIB, PAGE_BYTES
from threadd.daemon.admin import backup_file
from threadd.daemon.admin.backup_file import BLOB, END, LOST, PAIRS, PIECE, Framer
from threadd.daemon.admin.progress import ProgressStream
from threadd.daemon.core import codec, integrity, paging
from threadd.daemon.core.gc import sweeper
from threadd.daemon.core.state import trie
from threadd.daemon.core.store import Store
from threadd.daemon.storage import disk, keys
from threadd.daemon.storage.engine import Progress, Snapshot
from threadd.daemon.storage.rows_pb2 import (
    AnnotationsRow,
    RecordRow,
    SharedStateRow,
    ThreadRow,
    TurnRow,
)
from threadd.daemon.workers import process

_FREED_AT_ONCE = 4 * MIB
_SEALED: dict[bytes, Any] = {
    keys.THREAD: ThreadRow,
    keys.SHARED_STATE: SharedStateRow,
    keys.ANNOTATIONS: AnnotationsRow,
}
_FRAMED: dict[bytes, Any] = {keys.TURN: TurnRow, keys.INBOX: TurnRow, keys.RECORD: RecordRow}


@dataclass
class _Spooled:
    framer: Framer = field(default_factory=Framer)
    summary: v1.BackedUp = field(default_factory=v1.BackedUp)
    # The size of each artifact's file, by its SHA-256.
    blobs: dict[bytes, int] = field(default_factory=dict)


async def back_up(store: Store, stream: ProgressStream[v1.BackupResponse]) -> None:
    with store.pins.blobs():
        with disk.naming_a_full_disk(), sweeper.spool_file(store) as (path, _):
            async with store.engine.snapshot() as snapshot:
                spooled = await process.run(stream.begin("reading rows"), _spool, snapshot, path)
            sender = _Sender(stream, path.stat().st_size + sum(spooled.blobs.values()))
            with path.open("rb") as file:
                while data := await asyncio.to_thread(file.read, PAGE_BYTES):
                    await sender.send(data)
            # Removing a large file would block the event loop, so a thread empties it first.
            await asyncio.to_thread(_empty, path)
        framer, summary = spooled.framer, spooled.summary
        for sha256 in spooled.blobs:
            whole = await _send_blob(store, sha256, framer, sender)
            await sender.send(framer.frame(BLOB if whole else LOST, sha256))
            summary.artifacts += whole
            summary.damaged_artifacts += not whole
    await sender.finish(framer.frame(END, summary.SerializeToString()), summary)


class _Sender:
    """Buffers the backup's bytes, and sends them to the caller a page at a time."""

    def __init__(self, stream: ProgressStream[v1.BackupResponse], total: int) -> None:
        self._stream, self._total = stream, total
        self._progress = stream.begin("writing")
        self._buffer = bytearray()
        self._sent = 0

    async def send(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= PAGE_BYTES:
            await self._flush()

    async def finish(self, data: bytes, summary: v1.BackedUp) -> None:
        await self.send(data)
        await self._flush()
        summary.bytes = self._sent
        await self._stream.send(v1.BackupResponse(backed_up=summary))

    async def _flush(self) -> None:
        data = bytes(self._buffer[:PAGE_BYTES])
        del self._buffer[:PAGE_BYTES]
        self._sent += len(data)
        self._progress(min(self._sent, self._total), self._total)
        await self._stream.send(v1.BackupResponse(progress=self._stream.current, data=data))


async def _send_blob(store: Store, sha256: bytes, framer: Framer, sender: _Sender) -> bool:
    """Return False if the blob is damaged, so that the rest of the store is still backed up."""
    try:
        async for piece in store.engine.blobs.read(sha256):
            await sender.send(framer.frame(PIECE, piece))
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        return False
    return True


def _empty(path: Path) -> None:
    """Free the blocks a few at a time, or a commit on the same disk would wait for them all."""
    with path.open("r+b") as file:
        for size in reversed(range(0, path.stat().st_size, _FREED_AT_ONCE)):
            file.truncate(size)
            os.fsync(file.fileno())


def _spool(progress: Progress, snapshot: Snapshot, path: Path) -> _Spooled:
    """Write the snapshot's rows to `path`. This runs in a worker process."""
    spooled, pairs, budget = _Spooled(), [], paging.Budget(sys.maxsize)
    with snapshot() as txn, path.open("r+b") as file:
        file.write(spooled.framer.start())
        for count, (key, value) in enumerate(backup_file.pairs_to_back_up(txn)):
            _tally(spooled, key, value)
            pairs.append((key, value))
            budget.spend(len(key) + len(value))
            if budget.is_spent:
                _write(file, spooled.framer, pairs)
                budget = paging.Budget(sys.maxsize)
                progress(count, 0)
        _write(file, spooled.framer, pairs)
    return spooled


def _write(file: BinaryIO, framer: Framer, pairs: list[tuple[bytes, bytes]]) -> None:
    file.write(framer.frame(PAIRS, backup_file.pack(pairs)))
    pairs.clear()
    # Sync each page, so that a commit on the same disk never waits for the whole file to sync.
    os.fsync(file.fileno())


def _is_sound(key: bytes, value: bytes) -> bool:
    """Check a row that has a checksum, so that a damaged copy does not replace a good backup."""
    table, rest = keys.split_table(key)
    if table == keys.STATE_NODE:
        return trie.name_of(value) == rest
    if table in _SEALED:
        return integrity.unless_damaged(integrity.unseal, _SEALED[table], key, value) is not None
    if table in _FRAMED:
        row = integrity.unless_damaged(integrity.parse, _FRAMED[table], value)
        return row is not None and integrity.unless_damaged(codec.decode, row) is not None
    return True


def _tally(spooled: _Spooled, key: bytes, value: bytes) -> None:
    if not _is_sound(key, value):
        spooled.summary.damaged_rows += 1
    match keys.table_of(key):
        case keys.TURN:
            spooled.summary.turns += 1
        case keys.THREAD:
            spooled.summary.threads += 1
        case keys.ARTIFACT:
            with suppress(DecodeError, ValueError):  # A damaged row is copied as it is.
                artifact = v1.Artifact.FromString(value)
                spooled.blobs[bytes.fromhex(artifact.sha256)] = artifact.size
