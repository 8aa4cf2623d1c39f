"""Stores the turns of an inbox. Each has a position, which counts from the thread's first."""

from collections.abc import Iterator, Sequence

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.timestamp_pb2 import Timestamp

from threadd import v1
from threadd.common.errors import Reason, failure, quoted
from threadd.common.limits import Limits
from threadd.daemon.core import (
    artifacts,
    changelog,
    codec,
    integrity,
    owners,
    paging,
    threads,
    times,
)
from threadd.daemon.core.turns import append, prepare
from threadd.daemon.core.turns.prepare import PreparedTurn
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, delete_under
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow


def add(
    txn: Writer,
    thread: ThreadRow,
    turns: Sequence[PreparedTurn],
    limits: Limits,
    skip_reused_ids: bool,
) -> int:
    """Add the turns that are new, and return how many. The caller saves the thread."""
    before = thread.enqueued
    for turn in turns:
        if not (turn.id and _is_known(txn, thread, turn, skip_reused_ids)):
            _put(txn, thread, turn)
            # Accept moves them all in one commit, so they are bounded as one request is.
            limits.check("max_inbox_turns", thread.info.inbox_count, "the inbox")
            limits.check("max_request_bytes", thread.inbox_bytes, "the inbox")
    if added := thread.enqueued - before:
        threads.update_waiting(txn, thread)
        change = changelog.about(thread)
        change.event.enqueued.count, change.last_enqueued = added, thread.enqueued
        changelog.record(txn, change)
    return added


def stored(
    txn: Reader, uid: bytes, first: int = 0, last: int | None = None
) -> Iterator[tuple[int, bytes]]:
    """The position and the serialized row of each turn in the range."""
    high = None if last is None else keys.number(last + 1)
    pairs = txn.scan(keys.inbox(uid), keys.number(first), high)
    return ((keys.parse_number(position), value) for position, value in pairs)


def page(
    txn: Reader,
    into: "RepeatedCompositeFieldContainer[v1.Turn]",
    uid: bytes,
    first: int = 0,
    last: int | None = None,
) -> int:
    """Add the turns that fit in one page, and return the position of the next, or 0."""
    rows = ((at, integrity.parse(TurnRow, value)) for at, value in stored(txn, uid, first, last))
    found, following = paging.first_page(rows, lambda pair: codec.size(pair[1]))
    for _, row in found:
        codec.decode_turn(0, row, into=into.add(), pace=txn.pace)
    return following[0] if following else 0


def clear(txn: Writer, thread: ThreadRow, *, is_logged: bool = False) -> None:
    """Empty the inbox, and tell watchers unless an append has. The caller saves the thread."""
    if thread.info.inbox_count:
        drop_all(txn, thread.namespace, thread.uid)
        thread.info.inbox_count = thread.inbox_bytes = 0
        threads.update_waiting(txn, thread)
        if not is_logged:
            change = changelog.about(thread)
            change.event.updated.fields.append("inbox_count")
            changelog.record(txn, change)


def drop_all(txn: Writer, namespace: str, uid: bytes) -> None:
    for position, value in list(stored(txn, uid)):
        user = keys.used_by_inbox(uid, position)
        row = integrity.unless_damaged(integrity.parse, TurnRow, value)
        for artifact in _used_by(txn, namespace, user) if row is None else row.artifacts:
            artifacts.stop_using(txn, namespace, artifact, user)
        txn.delete(keys.inbox(uid, position))
    delete_under(txn, keys.inbox_id(uid))


def _used_by(txn: Reader, namespace: str, user: bytes) -> list[bytes]:
    """The artifacts of a turn whose row is too damaged to list them."""
    uses = (keys.split_id(rest) for rest, _ in txn.scan(keys.artifact_uses(namespace)))
    return [artifact for artifact, by in uses if by == user]


def _is_known(txn: Writer, thread: ThreadRow, turn: PreparedTurn, skip_reused_ids: bool) -> bool:
    digest = txn.get(keys.inbox_id(thread.uid, keys.digest(turn.id)))
    if digest is not None and prepare.differ(digest, turn.digest) and not skip_reused_ids:
        raise failure(
            Reason.TURN_ID_REUSED,
            f"a turn in the inbox has the id {quoted(turn.id)} and other content; give a new id,"
            " or set skip_reused_ids",
        )
    return digest is not None or bool(append.earlier_seq(txn, thread, turn, skip_reused_ids))


def _put(txn: Writer, thread: ThreadRow, turn: PreparedTurn) -> None:
    row = TurnRow(frame=turn.frame, is_event=turn.role == "event", artifacts=turn.artifacts)
    times.assign(now := Timestamp(), txn.now)
    row.created_at = now.SerializeToString() if turn.created_at is None else turn.created_at
    thread.enqueued += 1
    thread.info.inbox_count += 1
    thread.inbox_bytes += codec.size(row)
    if turn.id:
        row.id_hash = keys.digest(turn.id)
        txn.put(keys.inbox_id(thread.uid, row.id_hash), turn.digest)
    for artifact in turn.artifacts:
        if turn.must_reach:
            artifacts.reach(txn, owners.of_thread(thread), artifact.hex())
        user = keys.used_by_inbox(thread.uid, thread.enqueued)
        artifacts.use(txn, thread.namespace, artifact, user)
    txn.put(keys.inbox(thread.uid, thread.enqueued), row.SerializeToString())
