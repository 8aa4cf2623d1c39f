"""The codec for stored content. A turn, or a record's value, is one zstd frame with a checksum."""

import hashlib
import threading
from typing import Literal

import zstandard
from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.limits import KIB, PAGE_BYTES
from threadd.daemon.core import integrity, paging
from threadd.daemon.storage.rows_pb2 import RecordRow, SerializedTurns, TurnColumns, TurnRow

_SHORT_BYTES = 2 * KIB
_OMITTED_BY_VIEW: dict[int, Literal["native", "parts"]] = {
    v1.View.VIEW_PARTS: "native",
    v1.View.VIEW_NATIVE: "parts",
}
# The byte with which the field Turn.created_at begins on the wire.
_CREATED_AT_TAG = v1.Turn.CREATED_AT_FIELD_NUMBER << 3 | 2


class _Zstd(threading.local):
    """Each thread has its own zstd contexts, because they are not thread-safe."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.compress_lightly = zstandard.ZstdCompressor(-1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


def encode(content: bytes, *, read_often: bool = False) -> bytes:
    # A Huffman table saves a sixth of a short frame, but makes it three times as slow to read.
    if read_often and len(content) <= _SHORT_BYTES:
        return _zstd.compress_lightly(content)
    return _zstd.compress(content)


def decode(row: TurnRow | RecordRow) -> bytes:
    try:
        return _zstd.decompress(row.frame)
    except (zstandard.ZstdError, MemoryError) as error:
        raise integrity.damaged(error) from None


def decode_page(first: int, rows: list[bytes], view: int) -> v1.ReadResponse:
    """As many of the serialized rows as fit in a page. `first` is the seq of the first.

    It gives what `decode_turn` does in a third of the time, by parsing all the rows in one call.
    """
    try:
        columns = TurnColumns.FromString(b"".join(rows))
        frames, times = columns.frames[:], columns.created_at[:]
        if not len(rows) == len(frames) == len(times):
            raise DecodeError("a turn's row lacks a field")
        if sum(map(zstandard.frame_content_size, frames)) > PAGE_BYTES:
            frames, _ = paging.first_page(frames, zstandard.frame_content_size)
            if len(frames) == 1:  # The turn may be huge, and this way copies it less often.
                page = v1.ReadResponse()
                decode_turn(first, TurnRow.FromString(rows[0]), view, page.turns.add())
                return page
        contents = zip(map(_zstd.decompress, frames), times, strict=False)
        turns = [
            b"%b%c%c%b" % (content, _CREATED_AT_TAG, len(time), time) for content, time in contents
        ]
        page = v1.ReadResponse.FromString(SerializedTurns(turns=turns).SerializeToString())
    except (zstandard.ZstdError, MemoryError, DecodeError, OverflowError) as error:
        raise integrity.damaged(error) from None
    omitted = _OMITTED_BY_VIEW.get(view)
    for seq, turn in enumerate(page.turns, first):
        turn.seq = seq
        if omitted:
            turn.ClearField(omitted)
    if columns.replaces_last:
        for turn, row in zip(page.turns, rows, strict=False):
            _copy_replaces(TurnRow.FromString(row), turn)
    return page


def _copy_replaces(row: TurnRow, turn: v1.Turn) -> None:
    if row.replaces_last:
        turn.replaces.first, turn.replaces.last = row.replaces_first, row.replaces_last


def size(row: TurnRow | RecordRow) -> int:
    """The size of the decoded content, which is known without decoding it."""
    try:
        return zstandard.frame_content_size(row.frame)
    except zstandard.ZstdError as error:
        raise integrity.damaged(error) from None


def decode_turn(
    seq: int, row: TurnRow, view: int = v1.View.VIEW_UNSPECIFIED, into: v1.Turn | None = None
) -> v1.Turn:
    """The turn as callers see it. To spare a copy, pass a new element of the reply as `into`."""
    turn = v1.Turn() if into is None else into
    time = row.created_at
    try:
        turn.MergeFromString(b"%b%c%c%b" % (decode(row), _CREATED_AT_TAG, len(time), time))
    except (DecodeError, OverflowError) as error:
        raise integrity.damaged(error) from None
    turn.seq = seq
    _copy_replaces(row, turn)
    if view:
        turn.ClearField(_OMITTED_BY_VIEW[view])
    return turn


def digest(content: bytes) -> bytes:
    """Tells a turn that is sent again from another turn with the same id."""
    return hashlib.sha256(content).digest()[:16]
