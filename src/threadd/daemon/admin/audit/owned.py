"""The invariants of state, records, artifacts, remembered replies and access tokens."""

from functools import partial

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import Error, quoted
from threadd.daemon.admin.audit.auditor import CORRUPT, MISSING, ORPHAN, Audit, Check
from threadd.daemon.core import artifacts, codec, idempotency, owners, threads, times, tokens
from threadd.daemon.core.state import shared, trie
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import any_under
from threadd.daemon.storage.rows_pb2 import (
    RecordRow,
    ReferenceRow,
    ReplyRow,
    StateNode,
)


def check_state_counts(audit: Audit) -> None:
    """Check each state node's reference count. Call this after the walk has counted pointers."""
    for node, _ in audit.txn.scan(keys.STATE_NODE):
        with audit.checking(keys.state_node(node)):
            count = audit.pointers[node]
            if 0 < (excess := trie.count(audit.txn, node) - count) <= len(audit.damaged):
                count += excess  # A damaged thread may point to it.
            audit.require(count, "nothing points to it", ORPHAN)
            audit.expect(keys.state_count(node), keys.number(count))


def _state_mark(audit: Audit, rest: bytes, root: bytes) -> None:
    audit.require(audit.txn.get(keys.TURN + rest), "there is no such turn", ORPHAN)
    if root:
        audit.pointers[root] += 1
        audit.needs(keys.state_node(root), "its content")


def _state_node(audit: Audit, node: bytes, value: bytes) -> None:
    audit.require(trie.name_of(value) == node, "it fails its checksum", CORRUPT)
    for child in trie.pointers(StateNode.FromString(value)):
        audit.pointers[child] += 1
        audit.needs(keys.state_node(child), "a node under it")


def _shared_state(audit: Audit, rest: bytes, value: bytes) -> None:
    if (row := shared.if_sound(keys.SHARED_STATE + rest, value)) is None:
        name = quoted(shared.name_of_damaged(keys.SHARED_STATE + rest, value))
        audit.report(CORRUPT, f"it fails its checksum; delete the key {name}")
        return
    # The row does not name its namespace, so that part of the key is left out.
    right = keys.shared_state(owners.resolve(audit.txn, "", row.scope).key, row.key)
    _, expected = keys.split_space(right.removeprefix(keys.SHARED_STATE))
    audit.require(keys.split_space(rest)[1] == expected, "it is under another's key")
    jsontext.loads(row.value, "its value", len(row.value))


def _record(audit: Audit, rest: bytes, value: bytes) -> None:
    row, (owner, key) = RecordRow.FromString(value), keys.split_owner(rest)
    if row.expires:
        audit.expect(keys.timer(row.expires, rest, keys.RECORD_TIMER))
    audit.require(bool(row.ttl) == bool(row.expires), "its ttl has no timer")
    uid = keys.owning_thread(owner)
    if uid is not None and audit.txn.get(keys.unreferenced_records(owner)) is None:
        audit.require(audit.txn.get(keys.thread(uid)), "its thread is gone", ORPHAN)
    try:
        codec.decode(row)
    except Error:
        audit.report(CORRUPT, f"the value under {key[:80]!r} fails its checksum")


def _unreferenced_records(audit: Audit, owner: bytes, value: bytes) -> None:
    uid = keys.owning_thread(owner)
    gone = uid is not None and audit.txn.get(keys.thread(uid)) is None
    audit.require(gone, "it would free the records of an owner that exists")


def _artifact(audit: Audit, rest: bytes, value: bytes) -> None:
    space, artifact = keys.split_id(rest)
    row = v1.Artifact.FromString(value)
    sha256 = bytes.fromhex(row.sha256)
    right = artifact == artifacts.id_of(sha256, row.media_type) == bytes.fromhex(row.id)
    audit.require(right, "its id is not that of its content", CORRUPT)
    audit.expect(keys.SHORT_CODE + space + keys.digest(row.short_code), artifact)
    audit.expect(keys.blob_uses(sha256) + rest)
    audit.require(any_under(audit.txn, keys.ARTIFACT_USE + rest), "nothing uses it", ORPHAN)


def _reference(audit: Audit, rest: bytes, value: bytes) -> None:
    row, (owner, _) = ReferenceRow.FromString(value), keys.split_owner(rest)
    time = keys.number(times.nanos(row.artifact.created_at))
    artifact = bytes.fromhex(row.artifact.id)
    audit.require(rest == owner + time + artifact, "it is under another's key")
    if row.artifact.name:
        audit.expect(keys.reference_name(owner, row.artifact.name, time, artifact))
    space, _ = keys.split_space(owner)
    if (uid := keys.owning_thread(owner)) in audit.damaged and uid in audit.id_keys:
        space = keys.leading_id(keys.split_table(audit.id_keys[uid])[1])
    elif uid is not None:
        if (thread := threads.by_uid(audit.txn, uid)) is None:
            audit.report(ORPHAN, "its thread is gone")
            return
        audit.require(row.at <= thread.info.turn_count, "it was made past the thread's end")
        space = keys.space(thread.namespace)
    audit.expect(keys.ARTIFACT_USE + space + artifact + owner + time)
    if (stored := audit.txn.get(keys.ARTIFACT + space + artifact)) is None:
        audit.report(MISSING, f"its artifact {artifact.hex()} is missing")
    else:
        known = v1.Artifact.FromString(stored)
        for field in ("sha256", "size", "media_type", "short_code"):
            same = getattr(known, field) == getattr(row.artifact, field)
            audit.require(same, f"its {field} is not that of its artifact")


def _unreferenced_blob(audit: Audit, sha256: bytes, value: bytes) -> None:
    audit.require(len(sha256) == keys.SHA256_BYTES, "it names no artifact's file", CORRUPT)


def _token(table: bytes, key_bytes: int, audit: Audit, rest: bytes, value: bytes) -> None:
    stored = tokens.parse(table + rest, value)
    whole = len(rest) == key_bytes and stored.token.name
    audit.require(whole, "it has no name, or no secret", CORRUPT)
    for entry in tokens.index_entries(stored):
        audit.expect(entry)
    if uid := bytes.fromhex(stored.token.thread_uid):
        audit.require(audit.txn.get(keys.thread(uid)), "its thread is gone", ORPHAN)


def _reply(audit: Audit, rest: bytes, value: bytes) -> None:
    idempotency.reply_in(ReplyRow.FromString(value))


CHECKS: dict[bytes, Check] = {
    keys.STATE_MARK: _state_mark,
    keys.STATE_NODE: _state_node,
    keys.SHARED_STATE: _shared_state,
    keys.RECORD: _record,
    keys.UNREFERENCED_RECORDS: _unreferenced_records,
    keys.ARTIFACT: _artifact,
    keys.REFERENCE: _reference,
    keys.UNREFERENCED_BLOB: _unreferenced_blob,
    keys.ACCESS_TOKEN: partial(_token, keys.ACCESS_TOKEN, keys.SHA256_BYTES),
    keys.MINTED_TOKEN: partial(_token, keys.MINTED_TOKEN, keys.ID_BYTES),
    keys.LAST_REVOCATION: lambda audit, rest, value: None,  # Any value will do.
    keys.REPLY: _reply,
}
