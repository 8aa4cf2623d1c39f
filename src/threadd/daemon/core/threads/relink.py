"""Joins families that were imported apart: a fork before its source, or without naming it."""

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.daemon.core import changelog, integrity, threads, times
from threadd.daemon.core.threads import lineage
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import AncestorRow, ThreadRow


def take_forks(txn: Writer, thread: ThreadRow, stand_in: bytes) -> None:
    """Make a new thread the source of the forks that had a stand-in for it."""
    if (value := txn.get(keys.ancestor(stand_in))) is None or _is_above(txn, stand_in, thread):
        return
    for fork in _forks(txn, stand_in):
        txn.delete(keys.fork(stand_in, fork))
        txn.put(keys.fork(thread.uid, fork), b"")
    txn.delete(keys.ancestor(stand_in))
    lineage.leave(txn, stand_in, integrity.parse(AncestorRow, value))
    _pass_down(txn, thread.info)


def give_source(txn: Writer, thread: ThreadRow, imported: v1.Lineage) -> None:
    """Make a thread that is no fork into one. The caller saves it."""
    lineage.adopt(txn, thread, imported)
    if _is_above(txn, thread.uid, thread):
        raise InvalidInput(f"{quoted(imported.source_id)} is the thread itself, or a fork of it")
    _pass_down(txn, thread.info)


def _is_above(txn: Writer, uid: bytes, thread: ThreadRow) -> bool:
    above = thread.info.lineage.source_uid
    while above and above != uid.hex():
        found = lineage.relative(txn, thread.namespace, bytes.fromhex(above))
        above = found.lineage.source_uid if found else ""
    return bool(above)


def _pass_down(txn: Writer, top: v1.Thread) -> None:
    """Derive the source, root and depth of every descendant again."""
    sources = [v1.Relative(id=top.id, uid=top.uid, lineage=top.lineage)]
    while sources:
        source = sources.pop()
        for uid in _forks(txn, bytes.fromhex(source.uid)):
            if fork := threads.by_uid(txn, uid):
                lineage.descend(fork.info.lineage, source)
                threads.touch(txn, fork, times.nanos(fork.info.updated_at))
                threads.save(txn, fork)
                change = changelog.about(fork)
                change.event.updated.fields.append("lineage")
                changelog.record(txn, change)
                sources.append(
                    v1.Relative(id=fork.info.id, uid=uid.hex(), lineage=fork.info.lineage)
                )
            elif value := txn.get(keys.ancestor(uid)):
                marker = integrity.parse(AncestorRow, value)
                lineage.descend(marker.lineage, source)
                txn.put(keys.ancestor(uid), marker.SerializeToString())
                sources.append(v1.Relative(id=marker.id, uid=uid.hex(), lineage=marker.lineage))


def _forks(txn: Writer, uid: bytes) -> list[bytes]:
    return [keys.trailing_id(rest) for rest, _ in txn.scan(keys.fork(uid))]
