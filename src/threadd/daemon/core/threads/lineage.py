"""Records which thread was forked from which.

A deleted thread leaves a marker, an AncestorRow, for as long as it has descendants.
"""

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import integrity, threads
from threadd.daemon.core.threads import damaged
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, any_under
from threadd.daemon.storage.rows_pb2 import AncestorRow, ThreadRow

STORED_COPY, LIVE_SNAPSHOT = "stored_copy", "live_snapshot"
_DEEPEST_IMPORT = 2**53


def check_origin(mode: str, initiator: v1.Initiator) -> None:
    if mode not in ("", STORED_COPY, LIVE_SNAPSHOT):
        raise InvalidInput(f"mode is {quoted(mode)}; give {STORED_COPY} or {LIVE_SNAPSHOT}")
    for field, text in initiator.ListFields():
        check_name(text, f"initiator.{field.name}")


def check_imported(lineage: v1.Lineage) -> None:
    check_origin(lineage.mode, lineage.initiator)
    check_name(lineage.source_id, "lineage.source_id")
    check_name(lineage.root_id, "lineage.root_id")
    if not lineage.source_id:
        raise InvalidInput("lineage.source_id is empty; name the thread that was forked")
    if lineage.depth > _DEEPEST_IMPORT:
        raise InvalidInput(f"lineage.depth is {lineage.depth}, more than any line of forks")


def join(txn: Writer, fork: ThreadRow, source: v1.Thread) -> None:
    """Complete the fork's lineage from its source, and list it among the source's forks."""
    descend(fork.info.lineage, source)
    txn.put(keys.fork(bytes.fromhex(source.uid), fork.uid), b"")


def descend(lineage: v1.Lineage, source: v1.Thread | v1.Relative) -> None:
    lineage.source_id, lineage.source_uid = source.id, source.uid
    lineage.root_id = source.lineage.root_id or source.id
    lineage.root_uid = source.lineage.root_uid or source.uid
    lineage.depth = source.lineage.depth + 1
    lineage.mode = lineage.mode or STORED_COPY


def adopt(txn: Writer, thread: ThreadRow, imported: v1.Lineage) -> None:
    """Give a new thread the lineage that an importer sent, which has ids but no uids."""
    source = _known_or_stand_in(txn, thread.namespace, imported.source_id)
    if not source.version:
        marker = AncestorRow(id=source.id, namespace=thread.namespace)
        txn.put(keys.ancestor(bytes.fromhex(source.uid)), marker.SerializeToString())
    lineage = thread.info.lineage
    lineage.CopyFrom(imported)
    join(txn, thread, source)
    lineage.depth = imported.depth or lineage.depth
    if imported.root_id not in ("", lineage.root_id):
        root = _known_or_stand_in(txn, thread.namespace, imported.root_id)
        lineage.root_id, lineage.root_uid = root.id, root.uid


def marker_of(thread: ThreadRow) -> AncestorRow:
    lineage = thread.info.lineage
    return AncestorRow(
        id=thread.info.id,
        namespace=thread.namespace,
        lineage=lineage if lineage.source_uid else None,
    )


def markers_of_damaged(txn: Reader, namespace: str, uids: set[bytes]) -> dict[bytes, AncestorRow]:
    """Markers made from the indexes, for those of the threads that are in the namespace.

    A fork point is in no index, so it is lost.
    """
    id_keys, sources = damaged.id_keys(txn, keys.thread_id(namespace)), damaged.sources(txn, uids)

    def id_of(uid: bytes) -> str:
        if uid not in id_keys:
            return uid.hex()
        names = damaged.names(txn, uid, id_keys[uid])
        return names.id or names.fingerprint

    markers = {
        uid: AncestorRow(id=id_of(uid), namespace=namespace) for uid in uids & id_keys.keys()
    }
    for uid in markers.keys() & sources.keys():
        source = integrity.unless_damaged(_stored_relative, txn, namespace, sources[uid])
        unknown = v1.Relative(id=id_of(sources[uid]), uid=sources[uid].hex())
        descend(markers[uid].lineage, source or unknown)
    return markers


def leave(txn: Writer, uid: bytes, marker: AncestorRow) -> None:
    """Leave the marker for a deleted thread that has forks, or else drop those that it needed."""
    if any_under(txn, keys.fork(uid)):
        txn.put(keys.ancestor(uid), marker.SerializeToString())
        return
    source = bytes.fromhex(marker.lineage.source_uid)
    while source:
        txn.delete(keys.fork(source, uid))
        value = txn.get(keys.ancestor(source))
        if value is None or any_under(txn, keys.fork(source)):
            return
        txn.delete(keys.ancestor(source))
        uid = source
        try:
            source = bytes.fromhex(AncestorRow.FromString(value).lineage.source_uid)
        except (DecodeError, ValueError):
            source = damaged.sources(txn, {uid}).get(uid, b"")


def relative(txn: Reader, namespace: str, uid: bytes) -> v1.Relative | None:
    """A damaged thread is shown as a deleted one is, so that its family can still be read."""
    try:
        return _stored_relative(txn, namespace, uid)
    except Error as error:
        if error.reason != Reason.DAMAGED or txn.get(keys.thread(uid)) is None:
            raise
    marker = markers_of_damaged(txn, namespace, {uid}).get(uid)
    return None if marker is None else _named(v1.Relative(uid=uid.hex()), marker)


def _stored_relative(txn: Reader, namespace: str, uid: bytes) -> v1.Relative | None:
    known: v1.Thread | AncestorRow
    found = v1.Relative(uid=uid.hex())
    if (thread := threads.by_uid(txn, uid)) is not None:
        known, its_namespace = threads.describe(thread, txn.now, found.thread), thread.namespace
    elif (value := txn.get(keys.ancestor(uid))) is not None:
        known = integrity.parse(AncestorRow, value)
        its_namespace = known.namespace
    else:
        return None
    return _named(found, known) if its_namespace == namespace else None


def _named(found: v1.Relative, known: v1.Thread | AncestorRow) -> v1.Relative:
    found.id = known.id
    if known.HasField("lineage"):
        found.lineage.CopyFrom(known.lineage)
    return found


def stand_in(namespace: str, thread_id: str) -> bytes:
    """The uid for an absent source. It is derived from the id, so that its forks are siblings."""
    return keys.digest(keys.space(namespace).hex() + thread_id)


def _known_or_stand_in(txn: Reader, namespace: str, thread_id: str) -> v1.Thread:
    if (thread := threads.find(txn, namespace, thread_id)) is not None:
        return thread.info
    return v1.Thread(id=thread_id, uid=stand_in(namespace, thread_id).hex())
