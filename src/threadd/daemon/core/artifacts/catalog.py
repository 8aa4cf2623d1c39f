"""Which artifacts exist, and who can reach them. Each lives while a reference or a turn uses it."""

import hashlib
import re
import secrets
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, failure, quoted
from threadd.daemon.core import integrity, threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, any_under, first
from threadd.daemon.storage.rows_pb2 import ReferenceRow, SegmentRow

_ID = re.compile(f"[0-9a-f]{{{2 * keys.ID_BYTES}}}")
_SHORT_CODE_BYTES = 12
_SHORT_CODE = re.compile(f"[0-9a-f]{{{2 * _SHORT_CODE_BYTES}}}")


def id_of(sha256: bytes, media_type: str) -> bytes:
    return hashlib.sha256(sha256 + media_type.encode()).digest()[: keys.ID_BYTES]


def parse_id(text: str) -> bytes:
    if not _ID.fullmatch(text):
        raise not_found(f"the id {quoted(text)}")
    return bytes.fromhex(text)


def not_found(description: str) -> Error:
    return failure(
        Reason.ARTIFACT_NOT_FOUND,
        f"no artifact with {description} can be reached from here; put it first",
    )


def load(txn: Reader, namespace: str, artifact: bytes) -> v1.Artifact | None:
    value = txn.get(keys.artifact(namespace, artifact))
    return None if value is None else integrity.parse(v1.Artifact, value)


def existing(txn: Reader, namespace: str, artifact_id: str) -> v1.Artifact:
    if (found := load(txn, namespace, parse_id(artifact_id))) is None:
        raise not_found(f"the id {quoted(artifact_id)}")
    return found


def check_short_code(code: str) -> None:
    if code and not _SHORT_CODE.fullmatch(code):
        raise InvalidInput(f"short_code is {quoted(code)}, which no store gave out; leave it out")


def register(txn: Writer, namespace: str, content: v1.Artifact) -> v1.Artifact:
    """Find or add the artifact for `content`, which has no id yet. The caller must `use` it."""
    sha256 = bytes.fromhex(content.sha256)
    artifact = id_of(sha256, content.media_type)
    if (known := load(txn, namespace, artifact)) is not None:
        return known
    new = v1.Artifact(id=artifact.hex())
    new.MergeFrom(content)
    if not new.short_code or txn.get(keys.short_code(namespace, new.short_code)) is not None:
        new.short_code = secrets.token_hex(_SHORT_CODE_BYTES)
    txn.put(keys.artifact(namespace, artifact), new.SerializeToString())
    txn.put(keys.short_code(namespace, new.short_code), artifact)
    txn.put(keys.blob_use(sha256, namespace, artifact), b"")
    return new


def use(txn: Writer, namespace: str, artifact: bytes, user: bytes) -> None:
    txn.put(keys.artifact_use(namespace, artifact, user), b"")


def stop_using(txn: Writer, namespace: str, artifact: bytes, user: bytes) -> None:
    txn.delete(keys.artifact_use(namespace, artifact, user))
    if any_under(txn, keys.artifact_use(namespace, artifact)):
        return
    if (value := txn.get(keys.artifact(namespace, artifact))) is not None:
        txn.delete(keys.artifact(namespace, artifact))
        code, sha256 = _entries_in(txn, namespace, artifact, value) or _scan_for_entries(
            txn, namespace, artifact
        )
        if code:
            txn.delete(code)
        if sha256:
            txn.delete(keys.blob_use(sha256, namespace, artifact))
            txn.put(keys.unreferenced_blob(sha256), b"")


def _entries_in(
    txn: Reader, namespace: str, artifact: bytes, value: bytes
) -> tuple[bytes, bytes] | None:
    """The key of the artifact's short code, and its blob, unless its row is damaged."""
    try:
        row = v1.Artifact.FromString(value)
        code, sha256 = keys.short_code(namespace, row.short_code), bytes.fromhex(row.sha256)
    except (DecodeError, ValueError):
        return None
    is_sound = id_of(sha256, row.media_type) == artifact == txn.get(code)
    return (code, sha256) if is_sound else None


def _scan_for_entries(txn: Reader, namespace: str, artifact: bytes) -> tuple[bytes, bytes]:
    prefix = keys.short_codes(namespace)
    codes = (prefix + rest for rest, value in txn.scan(prefix) if value == artifact)
    uses = (rest for rest, _ in txn.scan(keys.BLOB_USE) if keys.trailing_id(rest) == artifact)
    return next(codes, b""), keys.leading_sha256(next(uses, b""))


def use_in_turn(
    txn: Writer, namespace: str, root: bytes, segment: bytes, seq: int, artifact: bytes
) -> None:
    txn.put(keys.turn_artifact(root, artifact, keys.place(segment, seq)), b"")
    use(txn, namespace, artifact, keys.used_by_turn(segment, seq))


def stop_using_in_turn(
    txn: Writer, row: SegmentRow, segment: bytes, seq: int, artifact: bytes
) -> None:
    txn.delete(keys.turn_artifact(row.root, artifact, keys.place(segment, seq)))
    stop_using(txn, row.namespace, artifact, keys.used_by_turn(segment, seq))


def references_to(txn: Reader, owner: Owner, artifact: bytes) -> Iterator[ReferenceRow]:
    """The owner's references to one artifact, newest first."""
    for time, _ in txn.scan(keys.artifact_use(owner.namespace, artifact, owner.key), reverse=True):
        yield integrity.parse(
            ReferenceRow, txn.get(keys.reference(owner.key, time, artifact)) or b""
        )


def reach(txn: Reader, owner: Owner, artifact_id: str) -> v1.Artifact:
    """The artifact, if the owner refers to it or has a turn that does."""
    artifact = parse_id(artifact_id)
    if (reference := next(references_to(txn, owner, artifact), None)) is not None:
        return reference.artifact
    thread = owner.thread
    if (
        thread is not None
        and history.find_indexed(txn, thread, keys.turn_artifact(thread.root, artifact))
        and (found := load(txn, owner.namespace, artifact)) is not None
    ):
        return found
    raise not_found(f"the id {quoted(artifact_id)}")


def find_by_name(txn: Reader, owner: Owner, name: str) -> v1.Artifact | None:
    newest = first(txn.scan(keys.reference_name(owner.key, name), reverse=True))
    if newest is None:
        return None
    return integrity.parse(
        ReferenceRow, txn.get(keys.reference(owner.key) + newest[0]) or b""
    ).artifact


def by_short_code(txn: Reader, namespace: str, code: str) -> v1.Artifact:
    artifact = txn.get(keys.short_code(namespace, code))
    if artifact and _has_owner(txn, namespace, artifact):
        found = load(txn, namespace, artifact)
        if found is not None:
            return found
    raise not_found("that short code")


def _has_owner(txn: Reader, namespace: str, artifact: bytes) -> bool:
    """A deleted turn uses its artifacts until the collector frees it, but is no owner."""
    for user, _ in txn.scan(keys.artifact_use(namespace, artifact), reverse=True):
        if turn := keys.using_turn(user):
            if any(threads.in_reach(txn, namespace, uid) for uid, _ in history.holders(txn, *turn)):
                return True
        elif not isinstance(namespace, Confined) or _is_in_reach(txn, namespace, user):
            return True
    return False


def _is_in_reach(txn: Reader, confined: Confined, user: bytes) -> bool:
    """Whether the caller reaches this user of an artifact, which is an inbox or an owner."""
    if uid := keys.using_inbox(user) or keys.owning_thread(user):
        return threads.in_reach(txn, confined, uid)
    whole_user = confined.whole_user
    return whole_user is not None and user.startswith(keys.user_owner(confined, whole_user))
