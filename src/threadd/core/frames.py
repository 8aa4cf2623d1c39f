"""Stored content: a record's value, or a turn's parts and native bytes, in a zstd frame."""

import threading

import zstandard
from google.protobuf.message import DecodeError

from threadd import v1
from threadd.errors import Error, Reason, failure
from threadd.storage.rows_pb2 import RecordRow, TurnRow


class _Codecs(threading.local):
    """A zstd context serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def compress(content: bytes) -> bytes:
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
    try:
        turn.MergeFromString(decompress(row))
    except DecodeError as error:
        raise _damaged(error) from None
    turn.seq = seq
    turn.created_at.CopyFrom(row.created_at)
    if row.replaces_last:
        turn.replaces.first, turn.replaces.last = row.replaces_first, row.replaces_last
    if view:
        turn.ClearField("native" if view == v1.View.VIEW_PARTS else "parts")
    return turn


def _damaged(cause: Exception) -> Error:
    return failure(Reason.DAMAGED, f"stored content is damaged ({cause}); run `threadd verify`")
