"""The invariants of threads, their families, and their turns."""

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.admin.audit.auditor import CORRUPT, MISSING, ORPHAN, Audit, Check
from threadd.daemon.core import codec, inbox, threads, times
from threadd.daemon.core.turns import prepare, segments
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import any_under, first
from threadd.daemon.storage.rows_pb2 import AncestorRow, SegmentRow, ThreadRow, TurnRow


def _thread(audit: Audit, uid: bytes, value: bytes) -> None:
    if (row := threads.unsealed(uid, value)) is None:
        audit.report_damaged_thread(uid)
        return
    info, id_digest = row.info, keys.digest(row.info.id)
    audit.require(row.uid == uid and info.uid == uid.hex(), "its uid is not that in its key")
    fingerprint = id_digest[: threads.FINGERPRINT_BYTES].hex()
    audit.require(info.fingerprint == fingerprint, "its fingerprint is not that of its id")
    audit.expect(keys.thread_id(row.namespace, id_digest), uid)
    for key in sorted(threads.order_keys(row) | threads.term_keys(row)):
        audit.expect(key)
    if row.HasField("lease"):
        audit.expect(keys.timer(row.lease.expires, uid, keys.LEASE_TIMER))
    if row.expiry_timer:
        audit.expect(keys.timer(row.expiry_timer, uid, keys.EXPIRY_TIMER))
    audit.require(bool(times.nanos(info.ttl)) == bool(row.expiry_timer), "its ttl has no timer")
    if row.state:
        audit.pointers[row.state] += 1
        audit.needs(keys.state_node(row.state), "its state")
    _source(audit, uid, info.lineage)
    if row.enqueued:
        held = [position for position, _ in inbox.stored(audit.txn, uid)]
        counted = list(range(row.enqueued - info.inbox_count + 1, row.enqueued + 1))
        audit.require(held == counted, "its inbox does not hold the turns that it counts")
    audit.require(row.first_message_seq <= info.turn_count, "its first message is past its end")
    if row.tip:
        _tip(audit, row)
    else:
        empty = not (info.turn_count or info.message_count or row.root or row.tip_open)
        audit.require(empty, "it counts turns, but has none")


def _tip(audit: Audit, row: ThreadRow) -> None:
    txn, length = audit.txn, row.info.turn_count
    audit.expect(segments.tip_hold(row), keys.HELD_BY_THREAD)
    if (value := audit.needs(keys.segment(row.tip), "its last run of turns")) is not None:
        tip = SegmentRow.FromString(value)
        audit.require(
            (tip.root, tip.namespace) == (row.root, row.namespace), "it ends in another's history"
        )
        audit.require(not row.tip_open or tip.writer == row.uid, "it adds to another's turns")
    if (value := audit.needs(keys.turn(row.tip, length), f"its last turn, {length},")) is not None:
        last = TurnRow.FromString(value)
        audit.require(last.messages == row.info.message_count, "its count of messages is wrong")
        last_turn_at = row.info.last_turn_at.SerializeToString()
        audit.require(last.created_at == last_turn_at, "its last turn has another time")
    if row.tip_open:
        beyond = first(txn.scan(keys.turns(row.tip), keys.number(length + 1)))
        audit.require(beyond is None, "it has more turns than it counts")
        mark = first(txn.scan(keys.state_marks(row.tip), reverse=True))
        audit.require(row.marked_state == (mark[1] if mark else b""), "its last mark is wrong")


def _source(audit: Audit, uid: bytes, lineage: v1.Lineage) -> None:
    if source := bytes.fromhex(lineage.source_uid):
        audit.expect(keys.fork(source, uid))
        if audit.txn.get(keys.thread(source)) is None:
            audit.needs(keys.ancestor(source), "the thread that it was forked from")


def _ancestor(audit: Audit, uid: bytes, value: bytes) -> None:
    _source(audit, uid, AncestorRow.FromString(value).lineage)
    audit.require(any_under(audit.txn, keys.fork(uid)), "it has no descendants", ORPHAN)
    audit.require(audit.txn.get(keys.thread(uid)) is None, "the thread still exists")


def _segment(audit: Audit, segment: bytes, value: bytes) -> None:
    txn, row = audit.txn, SegmentRow.FromString(value)
    right = SegmentRow(root=segment, writer=row.writer, namespace=row.namespace)
    if row.parent:
        audit.expect(keys.hold(row.parent, row.base, segment), keys.HELD_BY_SEGMENT)
        audit.needs(keys.turn(row.parent, row.base), f"turn {row.base}, which it continues,")
        if audit.needs(keys.segment(row.parent), "the run that it continues") is None:
            return
        segments.attach(txn, right, row.parent, row.base)
    audit.require(row == right, "its pointers to earlier runs are wrong")
    if txn.get(keys.unreferenced_segment(segment)) is None:
        longest = first(txn.scan(keys.holds(segment), reverse=True))
        last = first(txn.scan(keys.turns(segment), reverse=True))
        last_seq = keys.parse_number(last[0]) if last else 0
        held = longest is not None and last_seq <= keys.parse_number(longest[0])
        audit.require(held, "it has turns that nothing holds and nothing will free", ORPHAN)


def _unreferenced_segment(audit: Audit, segment: bytes, value: bytes) -> None:
    audit.needs(keys.segment(segment), "the run of turns that it is to free")


def _turn(audit: Audit, rest: bytes, value: bytes) -> None:
    segment, seq = keys.parse_turn(rest)
    row = TurnRow.FromString(value)
    digest = check_content(audit, row)
    if (stored := audit.txn.get(keys.segment(segment))) is None:
        audit.report(ORPHAN, "it is in no run of turns")
        return
    header, place = SegmentRow.FromString(stored), keys.place(segment, seq)
    audit.require(seq > header.base, "it lies before the start of its run")
    before = _messages_before(audit, segment if seq > header.base + 1 else header.parent, seq)
    audit.last_turn = keys.TURN + rest, row.messages
    if before is not None:
        audit.require(row.messages == before + (not row.is_event), "its count of messages is wrong")
    audit.require(row.replaces_first <= row.replaces_last < seq, "it replaces turns after itself")
    if row.is_indexed_summary:
        audit.expect(keys.turn_summary(header.root, place))
    if row.id_hash:
        audit.expect(keys.turn_id(header.root, row.id_hash, place), digest)
    for artifact in row.artifacts:
        audit.needs(keys.artifact(header.namespace, artifact), f"its artifact {artifact.hex()}")
        audit.expect(keys.turn_artifact(header.root, artifact, place))
        audit.expect(keys.artifact_use(header.namespace, artifact, keys.used_by_turn(segment, seq)))


def _messages_before(audit: Audit, segment: bytes, seq: int) -> int | None:
    if seq <= 1:
        return 0
    if (key := keys.turn(segment, seq - 1)) == audit.last_turn[0]:
        return audit.last_turn[1]
    if (value := audit.txn.get(key)) is None:
        audit.report(MISSING, f"turn {seq - 1}, before it, is missing")
        return None
    return TurnRow.FromString(value).messages


def check_content(audit: Audit, row: TurnRow) -> bytes | None:
    """Check the row against its content, and return the digest that the index of ids must hold."""
    try:
        content = codec.decode(row)
    except Error:
        audit.report(CORRUPT, "its content fails its checksum")
        return None
    turn = v1.Turn.FromString(content)
    audit.require(
        row.is_event == (turn.role == "event")
        and row.id_hash == (keys.digest(turn.id) if turn.id else b"")
        and row.artifacts == prepare.artifacts_in(turn),
        "its row disagrees with its content",
    )
    return prepare.digest_of(turn, content) if turn.id else None


CHECKS: dict[bytes, Check] = {
    keys.THREAD: _thread,
    keys.ANCESTOR: _ancestor,
    keys.SEGMENT: _segment,
    keys.UNREFERENCED_SEGMENT: _unreferenced_segment,
    keys.TURN: _turn,
}
