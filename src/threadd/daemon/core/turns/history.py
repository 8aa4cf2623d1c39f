"""Finds a thread's turns. A history is a chain of segments, and is named by its last one, the tip.

Each pair of a segment and a seq is written only once, so it names one turn for good.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from threadd.common.errors import Error, Reason, failure, quoted
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.core import codec, integrity, paging
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, first
from threadd.daemon.storage.rows_pb2 import SegmentRow, ThreadRow, TurnRow


class Span(NamedTuple):
    """Consecutive turns of one segment, both ends included."""

    segment: bytes
    first: int
    last: int


def load_segment(txn: Reader, segment: bytes) -> SegmentRow:
    if (value := txn.get(keys.segment(segment))) is None:
        raise vanished()
    return integrity.parse(SegmentRow, value)


def seek(txn: Reader, tip: bytes, seq: int) -> tuple[bytes, SegmentRow]:
    """The segment that holds turn `seq`, which must be in the history."""
    segment, row = tip, load_segment(txn, tip)
    while row.base >= seq:
        segment = row.skip if row.skip_base >= seq else row.parent
        row = load_segment(txn, segment)
    return segment, row


def segment_at(txn: Reader, tip: bytes, seq: int) -> bytes:
    return seek(txn, tip, seq)[0]


def spans_back(txn: Reader, tip: bytes, first: int, last: int) -> Iterator[Span]:
    """The spans that make up turns `first` to `last`, newest first."""
    if first > last:
        return
    segment, row = seek(txn, tip, last)
    while row.base >= first:
        yield Span(segment, row.base + 1, last)
        segment, last = row.parent, row.base
        row = load_segment(txn, segment)
    yield Span(segment, first, last)


def rows(
    txn: Reader, tip: bytes, first: int, last: int, *, reverse: bool = False
) -> Iterator[tuple[int, TurnRow]]:
    """Turns `first` to `last` with their seqs. Going forward, it first visits every segment."""
    spans = spans_back(txn, tip, first, last)
    for span in spans if reverse else reversed(list(spans)):
        yield from span_rows(txn, span, reverse=reverse)


def span_rows(txn: Reader, span: Span, *, reverse: bool = False) -> Iterator[tuple[int, TurnRow]]:
    seqs = range(span.first, span.last + 1)
    low, high = keys.number(span.first), keys.number(span.last + 1)
    pairs = txn.scan(keys.turns(span.segment), low, high, reverse=reverse)
    for seq in reversed(seqs) if reverse else seqs:
        pair = next(pairs, None)
        if pair is None or keys.parse_number(pair[0]) != seq:
            raise vanished()
        yield seq, integrity.parse(TurnRow, pair[1])


def page(
    txn: Reader, tip: bytes, first: int, last: int, *, reverse: bool = False
) -> list[tuple[int, TurnRow]]:
    """As many of `rows` as fit in one page."""
    return paging.first_page(rows(txn, tip, first, last, reverse=reverse), _size)[0]


def serialized_page(txn: Reader, tip: bytes, first: int, last: int) -> list[bytes]:
    """The rows from `first` on, unparsed, until they fill a page as they are stored."""
    found: list[bytes] = []
    room = PAGE_BYTES
    for span in reversed(list(spans_back(txn, tip, first, last))):
        low, high = keys.number(span.first), keys.number(span.last + 1)
        reached = span.last
        for key, row in txn.scan(keys.turns(span.segment), low, high):
            found.append(row)
            if (room := room - len(row)) < 0:
                reached = keys.parse_number(key)
                break
        if first + len(found) - 1 != reached:
            raise vanished()
        if room < 0:
            break
    return found


def _size(numbered: tuple[int, TurnRow]) -> int:
    return codec.size(numbered[1])


def load_turn(txn: Reader, segment: bytes, seq: int) -> TurnRow:
    if (value := txn.get(keys.turn(segment, seq))) is None:
        raise vanished()
    return integrity.parse(TurnRow, value)


def holds(txn: Reader, thread: ThreadRow, segment: bytes, seq: int) -> bool:
    """Whether the turn at this segment and seq is in the thread's history."""
    return seq <= thread.info.turn_count and segment_at(txn, thread.tip, seq) == segment


def held_upto(txn: Reader, thread: ThreadRow, segment: bytes, seq: int) -> int:
    """The last of the segment's turns that the thread holds, or 0 unless it holds turn `seq`."""
    if not holds(txn, thread, segment, seq):
        return 0
    if segment == thread.tip:
        return thread.info.turn_count
    later = range(seq + 1, thread.info.turn_count + 1)
    return seq + bisect_left(later, True, key=lambda n: segment_at(txn, thread.tip, n) != segment)


def shared_length(txn: Reader, thread: ThreadRow, tip: bytes, length: int) -> int:
    """How many of the first `length` turns of the history that ends in `tip` the thread holds."""

    def is_cut(seq: int) -> bool:
        return not holds(txn, thread, segment_at(txn, tip, seq), seq)

    return bisect_left(range(1, length + 1), True, key=is_cut) if is_cut(length) else length


def holders(txn: Reader, segment: bytes, seq: int = 0) -> Iterator[tuple[bytes, int]]:
    """Every thread that has the turn, in no order: its uid, and how far it holds the segment."""
    pending = [(segment, keys.number(seq), 0)]
    while pending:
        segment, low, reach = pending.pop()
        for rest, kind in txn.scan(keys.holds(segment), low):
            upto, holder = keys.parse_hold(rest)
            if kind == keys.HELD_BY_THREAD:
                yield holder, reach or upto
            else:
                pending.append((holder, b"", reach or upto))


def find_indexed(txn: Reader, thread: ThreadRow, prefix: bytes) -> tuple[int, bytes] | None:
    """The seq and value of one of the thread's turns under a TURN_ID or TURN_ARTIFACT prefix.

    A thread and all its forks share the index, so most entries may be other threads'. This
    alternates between the segments in the index and those in the history, until either runs out.
    """
    if (entry := first(txn.scan(prefix))) is None:
        return None
    for span in spans_back(txn, thread.tip, 1, thread.info.turn_count):
        segment, seq = keys.parse_turn(entry[0])
        if holds(txn, thread, segment, seq):
            return seq, entry[1]
        if own := first(txn.scan(prefix, span.segment, keys.place(span.segment, span.last + 1))):
            return keys.parse_turn(own[0])[1], own[1]
        if (entry := first(txn.scan(prefix, keys.place(segment, keys.TO_THE_END)))) is None:
            break
    return None


def newest_summary(txn: Reader, thread: ThreadRow, low: int, high: int) -> int:
    """The newest turn from `low` to `high` that replaces others, or 0."""
    prefix = keys.turn_summary(thread.root)
    if first(txn.scan(prefix)) is None:
        return 0
    for span in spans_back(txn, thread.tip, low, high):
        ends = keys.place(span.segment, span.first), keys.place(span.segment, span.last + 1)
        if entry := first(txn.scan(prefix, *ends, reverse=True)):
            return keys.parse_turn(entry[0])[1]
    return 0


def seq_of(txn: Reader, thread: ThreadRow, turn_id: str) -> int:
    found = find_indexed(txn, thread, keys.turn_id(thread.root, keys.digest(turn_id)))
    if found is None:
        raise failure(
            Reason.TURN_NOT_FOUND,
            f"thread {quoted(thread.info.id)} has no turn with the id {quoted(turn_id)}",
        )
    return found[0]


def length_at(txn: Reader, thread: ThreadRow, field: str, count: int | None, turn_id: str) -> int:
    """The length that a request gives in `field` or in `field`_id. By default it is the end."""
    length = thread.info.turn_count
    if turn_id:
        if count is not None:
            raise failure(Reason.INVALID_INPUT, f"give {field} or {field}_id, not both")
        return seq_of(txn, thread, turn_id)
    if count is not None and count > length:
        raise failure(
            Reason.OUT_OF_RANGE,
            f"{field} is {count}, past the end of thread {quoted(thread.info.id)};"
            f" give at most {length}",
        )
    return length if count is None else count


def vanished() -> Error:
    return failure(
        Reason.HEAD_MOVED,
        "the turns being read are no longer stored; read again, and if this stays,"
        " run `threadd verify`",
    )
