"""Stored content: a record's value, or a turn's parts and native bytes, in a zstd frame."""

import threading
from typing import Literal

import zstandard
from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import KIB
from threadd.daemon.storage.rows_pb2 import RecordRow, TurnRow

_SHORT_BYTES = 2 * KIB
_LEFT_OUT: dict[int, Literal["native", "parts"]] = {
    v1.View.VIEW_PARTS: "native",
    v1.View.VIEW_NATIVE: "parts",
}
# How that field begins on the wire.
_CREATED_AT = v1.Turn.CREATED_AT_FIELD_NUMBER << 3 | 2


class _Codecs(threading.local):
    """A zstd context serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.compress_lightly = zstandard.ZstdCompressor(-1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def compress(content: bytes, *, read_often: bool = False) -> bytes:
    # A Huffman table saves a sixth of a short frame, and makes it three times as slow to read.
    if read_often and len(content) <= _SHORT_BYTES:
        return _codecs.compress_lightly(content)
    return _codecs.compress(content)


def decompress(row: TurnRow | RecordRow) -> bytes:
    try:
        return _codecs.decompress(row.frame)
    except (zstandard.ZstdError, MemoryError) as error:
        raise _damaged(error) from None


def content_bytes(row: TurnRow | RecordRow) -> int:
    """About how large it is once unpacked."""
    try:
        return zstandard.frame_content_size(row.frame)
    except zstandard.ZstdError as error:
        raise _damaged(error) from None


def unpack(
    seq: int, row: TurnRow, view: int = v1.View.VIEW_UNSPECIFIED, into: v1.Turn | None = None
) -> v1.Turn:
    """The turn. Give `into` a new element of a reply to spare a copy."""
    turn = v1.Turn() if into is None else into
    time = row.created_at
    try:
        turn.MergeFromString(b"%b%c%c%b" % (decompress(row), _CREATED_AT, len(time), time))
    except (DecodeError, OverflowError) as error:
        raise _damaged(error) from None
    turn.seq = seq
    if row.replaces_last:
        turn.replaces.first, turn.replaces.last = row.replaces_first, row.replaces_last
    if view:
        turn.ClearField(_LEFT_OUT[view])
    return turn


def _damaged(cause: Exception) -> Error:
    return failure(Reason.DAMAGED, f"stored content is damaged ({cause}); run `threadd verify`")
