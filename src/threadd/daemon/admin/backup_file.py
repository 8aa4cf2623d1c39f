"""The backup file, which is the same whichever engine made it.

After a line of magic come frames: a kind, a length, the payload, and the CRC-32 of all the
frames so far, so that none can be changed, dropped or moved unnoticed. In order:

    HEADER   the version of this layout, and that of the keys and rows
    PAIRS…   in key order and compressed with zstd: two lengths, a key, its value, and so on
    for each artifact's file: PIECE…, then BLOB with its SHA-256, or LOST if it was damaged
    END      a BackedUp message
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard

from threadd.common.errors import Error, InvalidInput, Reason, failure
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import FORMAT_VERSION, Reader

MAGIC = b"threadd backup\n"
HEADER, PAIRS, PIECE, BLOB, LOST, END = b"H", b"P", b"p", b"B", b"L", b"E"

_LAYOUT_VERSION = 1
_VERSIONS = struct.Struct(">II")
_FRAME = struct.Struct(">cI")
_CHECKSUM = struct.Struct(">I")
_LENGTHS = struct.Struct(">HI")
_LEFT_OUT = (keys.REPLY, keys.OLD_REPLY, keys.WAITER, keys.LAST_REVOCATION)


class Framer:
    def __init__(self) -> None:
        self._checksum = 0

    def start(self) -> bytes:
        return MAGIC + self.frame(HEADER, _VERSIONS.pack(_LAYOUT_VERSION, FORMAT_VERSION))

    def frame(self, kind: bytes, payload: bytes) -> bytes:
        head = _FRAME.pack(kind, len(payload))
        self._checksum = zlib.crc32(payload, zlib.crc32(head, self._checksum))
        return head + payload + _CHECKSUM.pack(self._checksum)


def pairs_to_back_up(txn: Reader) -> Iterator[tuple[bytes, bytes]]:
    """All but what belongs to calls in progress. Remembered replies may also hold deleted text."""
    return (pair for pair in txn.scan(b"") if not pair[0].startswith(_LEFT_OUT))


def pack(pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
    packed = b"".join(_LENGTHS.pack(len(key), len(value)) + key + value for key, value in pairs)
    return zstandard.compress(packed, 1)


def unpack(payload: bytes) -> Iterator[tuple[bytes, bytes]]:
    packed, at = zstandard.decompress(payload), 0
    while at < len(packed):
        key_length, value_length = _LENGTHS.unpack_from(packed, at)
        split = at + _LENGTHS.size + key_length
        at = split + value_length
        yield packed[split - key_length : split], packed[split:at]


def frames(file: BinaryIO, path: Path) -> Iterator[tuple[bytes, bytes]]:
    """The kind and payload of each frame after the header, from the start of the file."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if (magic := file.read(len(MAGIC))) != MAGIC:
        if magic and MAGIC.startswith(magic):
            raise _damaged(path, "it is cut short")
        raise InvalidInput(f"{path} is not a threadd backup; `threadd backup FILE` makes one")
    framer, kind = Framer(), b""
    while kind != END:
        start, head = file.tell(), file.read(_FRAME.size)
        kind, length = _FRAME.unpack(head.ljust(_FRAME.size))
        if start + _FRAME.size + length + _CHECKSUM.size > size:
            raise _damaged(path, "it is cut short")
        payload = file.read(length)
        if not framer.frame(kind, payload).endswith(file.read(_CHECKSUM.size)):
            raise _damaged(path, f"it fails its checksum after byte {start:,}")
        if kind == HEADER:
            _check_versions(path, *_VERSIONS.unpack_from(payload))
        else:
            yield kind, payload
    if file.tell() != size:
        raise _damaged(path, f"it goes on past its end at byte {file.tell():,}")


def _check_versions(path: Path, layout: int, rows: int) -> None:
    if layout > _LAYOUT_VERSION or rows > FORMAT_VERSION:
        raise InvalidInput(f"{path} was made by a newer threadd; upgrade to restore it")


def _damaged(path: Path, problem: str) -> Error:
    return failure(Reason.DAMAGED, f"the backup {path} is damaged: {problem}")
