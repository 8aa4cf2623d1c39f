"""Moves a thread's tip, and keeps the holds that stop the collector from freeing segments."""

from google.protobuf.timestamp_pb2 import Timestamp

from threadd.daemon.core import integrity
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import SegmentRow, ThreadRow


def open_tip(txn: Writer, thread: ThreadRow, writer: bytes = b"") -> None:
    """Give the thread a segment to append to, unless it has one.

    An archive may name another thread as `writer`. The caller must then `close_tip` afterwards.
    """
    if thread.tip_open:
        return
    segment = keys.new_id(txn.now)
    row = SegmentRow(root=segment, writer=writer or thread.uid, namespace=thread.namespace)
    if thread.tip:
        attach(txn, row, thread.tip, thread.info.turn_count)
        txn.put(keys.hold(row.parent, row.base, segment), keys.HELD_BY_SEGMENT)
        txn.delete(tip_hold(thread))
    txn.put(keys.segment(segment), row.SerializeToString())
    thread.tip, thread.root, thread.tip_open, thread.marked_state = segment, row.root, True, b""
    txn.put(tip_hold(thread), keys.HELD_BY_THREAD)


def close_tip(txn: Writer, thread: ThreadRow) -> None:
    if thread.tip_open:
        end_at(txn, thread, thread.tip, thread.info.turn_count)


def end_at(txn: Writer, thread: ThreadRow, tip: bytes, length: int) -> None:
    """Make the thread's history the first `length` turns of the one that ends in `tip`."""
    drop_hold(txn, thread)
    info = thread.info
    info.turn_count, thread.tip_open, thread.marked_state = length, False, b""
    if not length:
        thread.tip = thread.root = b""
        info.message_count = 0
        info.ClearField("last_turn_at")
        return
    thread.tip, segment = history.seek(txn, tip, length)
    thread.root = segment.root
    last = history.load_turn(txn, thread.tip, length)
    info.message_count = last.messages
    info.last_turn_at.CopyFrom(integrity.parse(Timestamp, last.created_at))
    txn.put(tip_hold(thread), keys.HELD_BY_THREAD)


def drop_hold(txn: Writer, thread: ThreadRow) -> None:
    """Drop the thread's hold. The collector frees whatever nothing else holds."""
    if thread.tip:
        txn.delete(tip_hold(thread))
        txn.put(keys.unreferenced_segment(thread.tip), b"")


def tip_hold(thread: ThreadRow) -> bytes:
    upto = keys.TO_THE_END if thread.tip_open else thread.info.turn_count
    return keys.hold(thread.tip, upto, thread.uid)


def attach(txn: Reader, row: SegmentRow, parent_id: bytes, base: int) -> None:
    parent = history.load_segment(txn, parent_id)
    row.parent, row.base, row.depth, row.root = parent_id, base, parent.depth + 1, parent.root
    row.skip, row.skip_base, row.skip_depth = parent_id, parent.base, parent.depth
    if parent.skip:
        # Two equal jumps in a row merge into one, as in a skew-binary list (Myers, 1983).
        far = history.load_segment(txn, parent.skip)
        if far.skip and parent.depth - far.depth == far.depth - far.skip_depth:
            row.skip, row.skip_base, row.skip_depth = far.skip, far.skip_base, far.skip_depth
