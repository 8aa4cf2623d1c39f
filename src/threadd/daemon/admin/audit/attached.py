"""The invariants of what a thread keeps beside its history: inbox, waiters and annotations."""

from threadd.daemon.admin.audit.auditor import CORRUPT, ORPHAN, Audit, Check
from threadd.daemon.admin.audit.threads import check_content
from threadd.daemon.core import annotations, integrity, threads
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import first
from threadd.daemon.storage.rows_pb2 import AnnotationsRow, LeaseRow, ThreadRow, TurnRow


def _thread_of(audit: Audit, rest: bytes) -> ThreadRow | None:
    """None if the thread is gone, which is reported, or damaged, which was reported already."""
    uid = keys.leading_id(rest)
    audit.require(audit.txn.get(keys.thread(uid)), "its thread is gone", ORPHAN)
    return threads.if_sound(audit.txn, uid)


def _enqueued(audit: Audit, rest: bytes, value: bytes) -> None:
    (uid, position), row = keys.parse_turn(rest), TurnRow.FromString(value)
    digest = check_content(audit, row)
    if row.id_hash:
        audit.expect(keys.inbox_id(uid, row.id_hash), digest)
    if (thread := _thread_of(audit, rest)) is None:
        return
    audit.require(position <= thread.enqueued, "its thread does not count it", ORPHAN)
    for artifact in row.artifacts:
        audit.needs(keys.artifact(thread.namespace, artifact), f"its artifact {artifact.hex()}")
        user = keys.used_by_inbox(uid, position)
        audit.expect(keys.artifact_use(thread.namespace, artifact, user))


def _waiter(audit: Audit, rest: bytes, value: bytes) -> None:
    audit.require(LeaseRow.FromString(value).ttl > 0, "it asks for no time", CORRUPT)
    if (thread := _thread_of(audit, rest)) is not None:
        audit.require(thread.HasField("lease"), "no one holds the lease")


def _annotations(audit: Audit, rest: bytes, value: bytes) -> None:
    uid, seq = keys.parse_turn(rest)
    row = integrity.unless_damaged(integrity.unseal, AnnotationsRow, keys.ANNOTATIONS + rest, value)
    if row is None:
        audit.report(CORRUPT, "they fail their checksum; set or delete one to drop them all")
    elif (thread := _thread_of(audit, rest)) is not None:
        audit.require(thread.edits and seq <= thread.info.turn_count, "no such turn", ORPHAN)
        for term in (term for pair in row.values.items() for term in annotations.terms_of(*pair)):
            audit.expect(keys.annotation_term(uid, term, seq))
            # The thread has one entry for the term, which its first turn with it accounts for.
            if first(audit.txn.scan(keys.annotation_term(uid, term))) == (keys.number(seq), b""):
                audit.expect(annotations.term_key(thread, term))


CHECKS: dict[bytes, Check] = {
    keys.INBOX: _enqueued,
    keys.WAITER: _waiter,
    keys.ANNOTATIONS: _annotations,
}
