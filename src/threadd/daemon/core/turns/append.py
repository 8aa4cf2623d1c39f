"""Append: adding turns to a history."""

from collections.abc import Sequence

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.daemon.core import (
    annotations,
    artifacts,
    changelog,
    codec,
    integrity,
    owners,
    state,
    threads,
    times,
)
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.threads import fields, leases, tombstones
from threadd.daemon.core.turns import history, prepare, read, segments, truncate
from threadd.daemon.core.turns.prepare import PreparedTurn
from threadd.daemon.core.usage import totals
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer, any_under
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow
from threadd.formats.messages import FRAMEWORKS


def append(call: Call, request: v1.AppendRequest) -> Step[v1.AppendResponse]:
    prepared = prepare.prepare_turns(request.turns, call.limits)
    updated = times.optional(request, "updated_at")
    keep = request.keep if request.HasField("keep") else None
    truncates = keep is not None or bool(request.keep_id)
    if not truncates and request.rewind_state:
        raise InvalidInput("rewind_state needs keep or keep_id")

    def step(txn: Writer) -> v1.AppendResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        leases.check_fence(thread, request.lease_token, txn.now)
        threads.check_head(thread, request.expected_head)
        info, revision = thread.info, thread.revision
        ranks = threads.ranks(info)
        if truncates:
            length = history.length_at(txn, thread, "keep", keep, request.keep_id)
            # An importer, which gives `updated_at`, cuts only turns that it then writes again.
            if not request.HasField("updated_at"):
                tombstones.mark_turns(txn, thread, length + 1)
            truncate.cut(txn, thread, length, request.rewind_state)
        before = info.turn_count
        seqs = add_turns(txn, thread, prepared, request.skip_reused_ids)
        if thread.revision != revision:
            threads.touch(txn, thread, updated)
            threads.save(txn, thread, ranks)
        else:
            threads.keep_alive(txn, thread)
        after = info.turn_count
        return v1.AppendResponse(
            seqs=seqs,
            added=after - before,
            turn_count=after,
            head=threads.head(thread),
            version=info.version,
        )

    return step


def add_turns(
    txn: Writer,
    thread: ThreadRow,
    turns: Sequence[PreparedTurn],
    skip_reused_ids: bool = False,
    *,
    accepted: bool = False,
) -> list[int]:
    """Add the turns that are new, and return every turn's seq. The caller saves the thread."""
    info, seqs, changed_keys = thread.info, [], []
    before = length = info.turn_count
    has_reply, ids = False, set()

    def id_is_taken(txn: Writer, turn: PreparedTurn) -> object:
        return turn.id and any_under(txn, keys.turn_id(thread.root, keys.digest(turn.id)))

    for turn in txn.prefetch(turns, id_is_taken):
        if turn.id:
            may_be_taken = before or turn.id in ids
            if may_be_taken and (earlier := earlier_seq(txn, thread, turn, skip_reused_ids)):
                seqs.append(earlier)
                continue
            ids.add(turn.id)
        length += 1
        _add(txn, thread, info, turn, length)
        seqs.append(length)
        has_reply |= turn.role == "assistant"
        if turn.state_delta:
            changed_keys += state.apply(txn, owners.of_thread(thread), turn.state_delta)
    if length > before:
        thread.revision += 1
        change = changelog.about(thread)
        change.segment, change.has_reply = thread.tip, has_reply
        if accepted:
            change.event.appended.accepted = True
        added = change.event.appended.range
        added.first, added.last = before + 1, length
        changelog.record(txn, change)
    if changed_keys:
        state.report(txn, owners.of_thread(thread), changed_keys)
    return seqs


def earlier_seq(txn: Writer, thread: ThreadRow, turn: PreparedTurn, skip_reused_ids: bool) -> int:
    """The seq of the turn that has this id already, or 0."""
    found = history.find_indexed(txn, thread, keys.turn_id(thread.root, keys.digest(turn.id)))
    if found is None:
        return 0
    seq, digest = found
    if prepare.differ(digest, turn.digest) and not (
        skip_reused_ids or _was_sent_alike(txn, thread, seq, turn)
    ):
        raise failure(
            Reason.TURN_ID_REUSED,
            f"turn {seq} has the id {quoted(turn.id)} and other content; give a new id,"
            " or set skip_reused_ids",
            seq=str(seq),
        )
    return seq


def _was_sent_alike(txn: Writer, thread: ThreadRow, seq: int, turn: PreparedTurn) -> bool:
    """An earlier release may have derived other parts or usage from the same native bytes."""
    if not turn.derived:
        return False
    stored = history.load_turn(txn, history.segment_at(txn, thread.tip, seq), seq)
    old, new = (
        integrity.parse(v1.Turn, codec.decode(row, txn.pace))
        for row in (stored, TurnRow(frame=turn.frame))
    )
    if old.role == "event" and old.native.format in FRAMEWORKS:
        return old.native == new.native  # The first release derived nothing from these.
    for name in turn.derived:
        old.ClearField(name)
        new.ClearField(name)
    return old == new


def _add(txn: Writer, thread: ThreadRow, info: v1.Thread, turn: PreparedTurn, seq: int) -> None:
    is_event = turn.role == "event"
    messages = info.message_count + (not is_event)
    row = TurnRow(frame=turn.frame, messages=messages, is_event=is_event)
    for artifact in turn.artifacts if turn.must_reach else ():
        artifacts.reach(txn, owners.of_thread(thread), artifact.hex())
    if turn.replaces is not None:
        row.replaces_first, row.replaces_last = _replaced(txn, thread, turn.replaces)

    segments.open_tip(txn, thread)
    tip, info.turn_count, info.message_count = thread.tip, seq, messages
    if turn.created_at is None:
        times.assign(last_turn_at := info.last_turn_at, txn.now)
        row.created_at = last_turn_at.SerializeToString()
    else:
        row.created_at = turn.created_at
        info.last_turn_at.ParseFromString(turn.created_at)
    if row.replaces_last:
        row.is_indexed_summary = True
        txn.put(keys.turn_summary(thread.root, keys.place(tip, seq)), b"")
    if turn.id:
        row.id_hash = keys.digest(turn.id)
        txn.put(keys.turn_id(thread.root, row.id_hash, keys.place(tip, seq)), turn.digest)
    for artifact in turn.artifacts:
        row.artifacts.append(artifact)
        artifacts.use_in_turn(txn, thread.namespace, thread.root, tip, seq, artifact)
    if turn.first_message and not thread.first_message_seq:
        fields.set_first_message(thread, seq, turn.first_message)
    if turn.usage is not None:
        totals.add(info.usage, turn.usage)
    if turn.annotations:
        annotations.assign(txn, thread, seq, turn.annotations)
    # Some formats store a reply's text and its call as two turns, so a call reopens the reply.
    if turn.ends_reply == info.unanswered and (info.unanswered or thread.lease.accepted):
        info.unanswered = not turn.ends_reply
        threads.update_waiting(txn, thread)
    state.mark(txn, thread, seq)
    txn.put(keys.turn(tip, seq), row.SerializeToString())


def _replaced(txn: Writer, thread: ThreadRow, wanted: v1.Range) -> tuple[int, int]:
    first, last = read.resolve(txn, thread, wanted, "replaces")
    length = thread.info.turn_count
    if not length and not wanted.ByteSize():
        return 0, 0
    if not first <= last <= length:
        raise failure(
            Reason.OUT_OF_RANGE,
            f"replaces names turns {first} to {last}, but the turn comes after {length};"
            " name earlier turns, in order",
        )
    return first, last
