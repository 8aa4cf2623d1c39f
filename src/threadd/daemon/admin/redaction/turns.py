"""Rewrites turns where they are stored, for every thread that holds them."""

from collections.abc import Callable
from typing import NamedTuple

from threadd import v1
from threadd.daemon.admin.redaction.job import Job, save
from threadd.daemon.core import artifacts, changelog, codec, inbox, integrity, owners, threads
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.threads import fields
from threadd.daemon.core.turns import history, prepare
from threadd.daemon.core.turns.history import Span
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow, TurnRow
from threadd.formats.redaction import Redactor
from threadd.formats.redaction.turns import redact

# Changes a turn in place.
Edit = Callable[[v1.Turn], object]


class Verdict(NamedTuple):
    """What a look at one stored turn showed."""

    has_text: bool = False
    # True if it was rewritten before, perhaps by a call that did not get to its copies.
    was_redacted: bool = False
    left: tuple[str, ...] = ()
    artifacts: tuple[bytes, ...] = ()


def judge(redactor: Redactor, value: bytes) -> Verdict:
    def look() -> Verdict:
        row = integrity.parse(TurnRow, value)
        turn = integrity.parse(v1.Turn, content := codec.decode(row))
        verdict = Verdict(was_redacted=turn.redacted, artifacts=tuple(row.artifacts))
        if not redactor.may_be_in(content):
            return verdict
        left = tuple(redact(turn, redactor))
        return verdict._replace(has_text=turn != v1.Turn.FromString(content), left=left)

    return integrity.unless_damaged(look) or Verdict(left=("damaged content",))


async def in_inbox(job: Job, thread: ThreadRow, *, only_name: bool = False) -> None:
    owner = owners.of_thread(thread)
    async for page in job.examine(keys.inbox(thread.uid), lambda _, v: judge(job.redactor, v)):
        for what in (what for _, verdict in page for what in verdict.left):
            job.leave(owner, f"{what}, in the inbox")
        if positions := [keys.parse_number(rest) for rest, verdict in page if verdict.has_text]:
            if only_name:
                job.leave(owner, "a turn in its inbox, which was not asked for")
            elif await job.write(_rewrite_enqueued, thread.uid, positions, job.redactor):
                job.changed(owner, "inbox")


async def rewrite(job: Job, segment: bytes, seqs: list[int], edit: Edit) -> None:
    for holder, held in await job.write(_rewrite, segment, seqs, edit):
        found = job.about(owners.of_thread(holder))
        found.seqs[:] = sorted({*found.seqs, *held})


def holders(txn: Reader, segment: bytes, seq: int) -> list[bytes]:
    return [uid for uid, _ in history.holders(txn, segment, seq)]


def spans(txn: Reader, thread: ThreadRow) -> list[Span]:
    return list(history.spans_back(txn, thread.tip, 1, thread.info.turn_count))[::-1]


def _rewrite(
    txn: Writer, segment: bytes, seqs: list[int], edit: Edit
) -> list[tuple[ThreadRow, list[int]]]:
    """Return each thread that holds some of the turns, with their seqs."""
    rows = {seq: txn.get(keys.turn(segment, seq)) for seq in seqs}
    if not (stored := {seq: integrity.parse(TurnRow, row) for seq, row in rows.items() if row}):
        return []  # They have been freed since they were read.
    header, released = history.load_segment(txn, segment), {}
    for seq, row in stored.items():
        turn = _edited(row, edit)
        released[seq] = set(row.artifacts).difference(kept := prepare.artifacts_in(turn))
        for artifact in released[seq]:
            artifacts.stop_using_in_turn(txn, header, segment, seq, artifact)
        row.artifacts[:] = kept
        txn.put(keys.turn(segment, seq), row.SerializeToString())
        if row.id_hash:
            place = keys.place(segment, seq)
            txn.put(keys.turn_id(header.root, row.id_hash, place), prepare.ANY_CONTENT)
        change = Change(namespace=header.namespace, segment=segment, rewritten=True)
        change.freed.first = change.freed.last = seq
        changelog.record(txn, change)

    changed = []
    for uid, upto in list(history.holders(txn, segment, min(stored))):
        if (thread := threads.if_sound(txn, uid)) is not None:
            held = [seq for seq in stored if seq <= upto]
            if (seq := thread.first_message_seq) in held:
                fields.set_first_message(
                    thread, seq, prepare.from_stored(txn, stored[seq]).first_message
                )
            for artifact in set().union(*(released[seq] for seq in held)):
                references.drop(txn, owners.of_thread(thread), artifact)
            save(txn, thread, held)
            changed.append((thread, held))
    return changed


def _rewrite_enqueued(txn: Writer, uid: bytes, positions: list[int], redactor: Redactor) -> bool:
    if (thread := threads.by_uid(txn, uid)) is None:
        return False
    stored = inbox.stored(txn, uid, min(positions), max(positions))
    waiting = [(position, value) for position, value in stored if position in positions]
    for position, value in waiting:
        row = integrity.parse(TurnRow, value)
        thread.inbox_bytes -= codec.size(row)
        _edited(row, lambda turn: redact(turn, redactor))
        thread.inbox_bytes += codec.size(row)
        txn.put(keys.inbox(uid, position), row.SerializeToString())
        if row.id_hash:
            txn.put(keys.inbox_id(uid, row.id_hash), prepare.ANY_CONTENT)
    if waiting:
        save(txn, thread)
    return bool(waiting)


def _edited(row: TurnRow, edit: Edit) -> v1.Turn:
    """Give the row the edited content, and return that."""
    turn = integrity.parse(v1.Turn, codec.decode(row))
    edit(turn)
    turn.redacted = True
    row.frame = codec.encode(turn.SerializeToString(deterministic=True))
    return turn
