"""The codec for stored content. A turn, or a record's value, is one zstd frame with a checksum."""

import hashlib
import threading
from collections.abc import Callable
from typing import Literal

import zstandard
from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.limits import KIB, MIB, PAGE_BYTES
from threadd.daemon import heap
from threadd.daemon.core import integrity, paging
from threadd.daemon.storage.rows_pb2 import RecordRow, SerializedTurns, TurnColumns, TurnRow

# A transaction's `pace`, with which a huge frame is decoded in slices.
Pace = Callable[[], None] | None

_SHORT_BYTES = 2 * KIB
_SLICE_BYTES = MIB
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


def decode(row: TurnRow | RecordRow, pace: Pace = None) -> bytes:
    frame = row.frame
    try:
        # `decompress` checks nothing of a frame that claims to be empty.
        if 0 < zstandard.frame_content_size(frame) <= _SLICE_BYTES:
            return _zstd.decompress(frame)
        return _decompress_in_slices(frame, pace)
    except zstandard.ZstdError as error:
        raise _explain(error) from None


def _decompress_in_slices(frame: bytes, pace: Pace = None) -> bytes:
    """It allocates only what the frame yields, so a damaged size cannot exhaust the memory.

    It has a context of its own, because other transactions run in its pauses.
    """
    pieces, size = [], zstandard.frame_content_size(frame)
    for piece in zstandard.ZstdDecompressor().read_to_iter(frame, write_size=_SLICE_BYTES):
        pieces.append(piece)
        if pace:
            pace()
    if sum(map(len, pieces)) != size:
        raise zstandard.ZstdError("the frame is cut short")
    if not pace:
        return b"".join(pieces)
    heap.warm(size, pace)
    content = b"".join(pieces)
    pace()
    return content


def _explain(error: Exception) -> Exception:
    """A lack of memory must not pass for damage, since rules drop or skip what is damaged."""
    return MemoryError() if "not enough memory" in str(error) else integrity.damaged(error)


def decode_page(first: int, rows: list[bytes], view: int, pace: Pace = None) -> v1.ReadResponse:
    """As many of the serialized rows as fit in a page. `first` is the seq of the first.

    It gives what `decode_turn` does in a third of the time, by parsing all the rows in one call.
    """
    try:
        columns = TurnColumns.FromString(b"".join(rows))
        frames, times = columns.frames[:], columns.created_at[:]
        if not len(rows) == len(frames) == len(times):
            raise DecodeError("a turn's row lacks a field")
        if sum(sizes := list(map(zstandard.frame_content_size, frames))) > PAGE_BYTES:
            frames, _ = paging.first_page(frames, zstandard.frame_content_size)
            if len(frames) == 1:  # The turn may be huge, and this way copies it less often.
                page = v1.ReadResponse()
                decode_turn(first, TurnRow.FromString(rows[0]), view, page.turns.add(), pace)
                return page
        decompress = _zstd.decompress if all(sizes) else _decompress_in_slices
        contents = zip(map(decompress, frames), times, strict=False)
        turns = [
            b"%b%c%c%b" % (content, _CREATED_AT_TAG, len(time), time) for content, time in contents
        ]
        page = v1.ReadResponse.FromString(SerializedTurns(turns=turns).SerializeToString())
    except (zstandard.ZstdError, DecodeError, OverflowError) as error:
        raise _explain(error) from None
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
    seq: int,
    row: TurnRow,
    view: int = v1.View.VIEW_UNSPECIFIED,
    into: v1.Turn | None = None,
    pace: Pace = None,
) -> v1.Turn:
    """The turn as callers see it. To spare a copy, pass a new element of the reply as `into`."""
    turn = v1.Turn() if into is None else into
    try:
        turn.MergeFromString(decode(row, pace))
        turn.created_at.MergeFromString(row.created_at)
    except DecodeError as error:
        raise integrity.damaged(error) from None
    if pace:
        pace()
    turn.seq = seq
    _copy_replaces(row, turn)
    if view:
        turn.ClearField(_OMITTED_BY_VIEW[view])
    return turn


def digest(content: bytes) -> bytes:
    """Tells a turn that is sent again from another turn with the same id."""
    return hashlib.sha256(content).digest()[:16]
