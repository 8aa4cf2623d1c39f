"""The write-ahead log: the writes that were acknowledged since LMDB's last commit.

The file is filled once and then overwritten, so that a sync changes no metadata. After
each checkpoint it is reused from its start, under a new random generation that LMDB stores with
that commit. Only the records of that generation count. Each is

    generation (8 bytes), length (4), CRC-32 of its offset, length and payload (4), payload

A record is synced before the next is written, so a crash can tear only the last.
"""

import logging
import os
import struct
import zlib
from pathlib import Path

from threadd.common import atomic
from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import MIB

log = logging.getLogger(__name__)

WAL_FILE = "wal"
# An operator makes this file to start with a damaged log, and give up the writes that it has lost.
DISCARD_FILE = "wal.discard"
WAL_BYTES = 4 * MIB

# It is not zero, so that a file whose blocks were lost does not pass for an unused one.
_FILLER = b"\xff"
_HEADER = struct.Struct(">8sII")
_CHECKED = struct.Struct(">II")


class SyncFailed(Exception):
    """A record was written but not synced, so a restart may or may not replay it."""


class WriteAheadLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / WAL_FILE
        self._descriptor: int | None = None
        self.generation = b""
        # The payloads of this generation, for replaying them if LMDB drops its transaction.
        self.records: list[bytes] = []
        # Where the next record goes. It is None while the log takes no records.
        self._end: int | None = None

    def load(self, generation: bytes) -> str:
        """Read the records that a crash left. Return what is wrong with the file, if anything."""
        self.generation = generation
        if not self._path.exists():
            return "is missing"
        data, offset = self._path.read_bytes(), 0
        while (payload := self._payload_at(data, offset)) is not None:
            self.records.append(payload)
            offset += _HEADER.size + len(payload)
        if len(data) < WAL_BYTES:
            return f"is cut short, at {len(data):,} of {WAL_BYTES:,} bytes"
        if not data.strip(b"\0"):
            return "holds only zeros"
        later = offset
        while (later := data.find(generation, later + 1)) > 0:
            if self._payload_at(data, later) is not None:
                return f"fails its checksum at byte {offset:,}, before its last record"
        if data.startswith(generation, offset):
            log.warning("the write-ahead log ends in a broken record, which is dropped")
        return ""

    def allocate(self) -> None:
        """Make the file ready for records, unless it is. What it holds already is kept."""
        if self._descriptor is not None:
            return
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            size = os.fstat(descriptor).st_size
            _write(descriptor, _FILLER * (WAL_BYTES - size), size)
            atomic.sync_descriptor(descriptor)
            atomic.sync(self._path.parent)
        except OSError:
            os.close(descriptor)
            raise
        self._descriptor = descriptor

    def restart(self, generation: bytes) -> None:
        """Call this after a checkpoint. With an empty generation, the log takes no records."""
        self.generation, self.records, self._end = generation, [], 0 if generation else None
        if self._descriptor is not None and os.fstat(self._descriptor).st_size > WAL_BYTES:
            os.ftruncate(self._descriptor, WAL_BYTES)

    def suspend(self) -> None:
        """Take no more records until the next checkpoint."""
        self._end = None

    @property
    def takes_records(self) -> bool:
        return self._end is not None

    def has_room(self, size: int) -> bool:
        return self._end is not None and self._end + _HEADER.size + size <= WAL_BYTES

    def append(self, payload: bytes) -> None:
        """Make the payload durable. If it lacks room, the file grows until the next checkpoint."""
        descriptor, offset, self._end = self._descriptor, self._end, None
        assert descriptor is not None
        assert offset is not None
        header = _HEADER.pack(self.generation, len(payload), _checksum(offset, payload))
        _write(descriptor, header + payload, offset)
        try:
            atomic.sync_descriptor(descriptor, data_only=True)
        except OSError as error:
            raise SyncFailed(error.strerror) from None
        self.records.append(payload)
        self._end = offset + _HEADER.size + len(payload)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self._end = None

    def remove(self) -> None:
        """Delete the file, once LMDB needs none of its records."""
        self.close()
        self._path.unlink(missing_ok=True)

    def damaged(self, problem: str) -> Error:
        return failure(
            Reason.DAMAGED,
            f"the write-ahead log {self._path} {problem}, so acknowledged writes from the last"
            " seconds before the daemon ended are lost; restore a backup, or to start without them,"
            f" create the file {self._path.with_name(DISCARD_FILE)}",
        )

    def _payload_at(self, data: bytes, offset: int) -> bytes | None:
        start = offset + _HEADER.size
        if start > len(data):
            return None
        generation, length, checksum = _HEADER.unpack_from(data, offset)
        if generation != self.generation:
            return None
        payload = data[start : start + length]
        return payload if (len(payload), _checksum(offset, payload)) == (length, checksum) else None


def _checksum(offset: int, payload: bytes) -> int:
    """The offset is part of it, so that a copy of a record inside a stored value is no record."""
    return zlib.crc32(payload, zlib.crc32(_CHECKED.pack(offset, len(payload))))


def _write(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written
