"""An owner's references to artifacts: made by Put, copied by forks, dropped by Release."""

from collections.abc import Iterator

from threadd import v1
from threadd.daemon.core import artifacts, integrity, owners, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, delete_under
from threadd.daemon.storage.rows_pb2 import ReferenceRow, ThreadRow


def add(
    txn: Writer, owner: Owner, content: v1.Artifact, name: str, tool_call_id: str
) -> v1.Artifact:
    """Refer to `content`, whose blob is stored. A reference that would add nothing is not made."""
    artifact = artifacts.register(txn, owner.namespace, content)
    artifact.name, artifact.tool_call_id = name, tool_call_id
    if name:
        rivals = [artifacts.find_by_name(txn, owner, name)]
    else:
        same_file = artifacts.references_to(txn, owner, bytes.fromhex(artifact.id))
        rivals = [row.artifact for row in same_file]
    for old in rivals:
        if old and (old.id, old.name, old.tool_call_id) == (artifact.id, name, tool_call_id):
            return old
    times.assign(artifact.created_at, txn.now)
    at = 0 if owner.thread is None else owner.thread.info.turn_count
    _put(txn, owner.namespace, owner.key, ReferenceRow(artifact=artifact, at=at, scope=owner.names))
    return artifact


def restore(txn: Writer, owner: Owner, row: ReferenceRow) -> bool:
    """Make an archived reference again, and say whether it was missing."""
    is_missing = txn.get(keys.reference(owner.key, *_identity(row))) is None
    if is_missing:
        _put(txn, owner.namespace, owner.key, row)
    return is_missing


def release(call: Call, request: v1.ReleaseArtifactRequest) -> Step[v1.ReleaseArtifactResponse]:
    artifact = artifacts.parse_id(request.id)

    def step(txn: Writer) -> v1.ReleaseArtifactResponse:
        owner = owners.resolve(txn, call.namespace, request.scope)
        released = drop(txn, owner, artifact, request.name if request.HasField("name") else None)
        threads.keep_alive(txn, owner.thread)
        return v1.ReleaseArtifactResponse(released=released)

    return step


def drop(txn: Writer, owner: Owner, artifact: bytes, name: str | None = None) -> int:
    """Drop the owner's references to an artifact, or those with one name, and count them."""
    held = artifacts.references_to(txn, owner, artifact)
    rows = [row for row in held if name in (None, row.artifact.name)]
    for row in rows:
        _drop(txn, owner.namespace, owner.key, row)
    return len(rows)


def of(txn: Reader, owner_prefix: bytes, low: bytes = b"") -> Iterator[tuple[bytes, ReferenceRow]]:
    """References, oldest first, each with the rest of its key."""
    pairs = txn.scan(keys.reference(owner_prefix), low)
    return ((rest, integrity.parse(ReferenceRow, value)) for rest, value in pairs)


def inherit(txn: Writer, source: ThreadRow, fork: ThreadRow) -> None:
    for _, row in list(of(txn, keys.thread_owner(source.uid))):
        if row.at <= fork.info.turn_count:
            _put(txn, fork.namespace, keys.thread_owner(fork.uid), row)


def follow_truncation(txn: Writer, thread: ThreadRow) -> None:
    """Move references that were made after the cut to the new end, so a fork there gets them."""
    owner, length = keys.thread_owner(thread.uid), thread.info.turn_count
    for _, row in list(of(txn, owner)):
        if row.at > length:
            row.at = length
            _put(txn, thread.namespace, owner, row)


def drop_all(txn: Writer, namespace: str, owner_prefix: bytes) -> int:
    """It reads only keys, so that a damaged reference cannot keep its owner from being deleted."""
    found = [owner_prefix + rest for rest, _ in txn.scan(keys.reference(owner_prefix))]
    if not found:
        return 0
    for rest in found:
        owner, time, artifact = keys.parse_reference(rest)
        txn.delete(keys.reference(owner, time, artifact))
        artifacts.stop_using(txn, namespace, artifact, owner + time)
    delete_under(txn, keys.REFERENCE_NAME + owner_prefix)
    return len(found)


def _put(txn: Writer, namespace: str, owner: bytes, row: ReferenceRow) -> None:
    time, artifact = _identity(row)
    txn.put(keys.reference(owner, time, artifact), row.SerializeToString())
    if row.artifact.name:
        txn.put(keys.reference_name(owner, row.artifact.name, time, artifact), b"")
    artifacts.use(txn, namespace, artifact, owner + time)


def _drop(txn: Writer, namespace: str, owner: bytes, row: ReferenceRow) -> None:
    time, artifact = _identity(row)
    txn.delete(keys.reference(owner, time, artifact))
    txn.delete(keys.reference_name(owner, row.artifact.name, time, artifact))
    artifacts.stop_using(txn, namespace, artifact, owner + time)


def _identity(row: ReferenceRow) -> tuple[bytes, bytes]:
    return keys.number(times.nanos(row.artifact.created_at)), bytes.fromhex(row.artifact.id)
