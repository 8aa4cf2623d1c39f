"""Stores annotations, and keeps their two indexes in step.

ANNOTATION_TERM says which of a thread's turns have a term. TERM lists the thread while any does.
"""

from collections.abc import Iterator, Mapping, MutableSequence

from threadd import v1
from threadd.common.errors import Error, Reason, failure, quoted
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.core import integrity, threads
from threadd.daemon.core.annotations.terms import Annotation, terms_of
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, any_under, delete_under
from threadd.daemon.storage.rows_pb2 import AnnotationsRow, ThreadRow


def of_turn(txn: Reader, thread: ThreadRow, seq: int) -> dict[str, str]:
    return next((values for _, values in each(txn, thread, seq, seq)), {})


def each(
    txn: Reader, thread: ThreadRow, first: int, last: int
) -> Iterator[tuple[int, dict[str, str]]]:
    """The seq and the annotations of each turn in the range that has some."""
    for seq, value in _stored(txn, thread, first, last):
        key = keys.annotations(thread.uid, seq)
        if (row := integrity.unless_damaged(integrity.unseal, AnnotationsRow, key, value)) is None:
            raise _damaged(thread, seq)
        yield seq, dict(row.values)


def attach(txn: Reader, thread: ThreadRow, turns: MutableSequence[v1.Turn], last: int) -> None:
    """Give consecutive turns their annotations, up to the seq `last`.

    If those fill a page by themselves, the turns after that point are taken out.
    """
    if not turns:
        return
    first, room = turns[0].seq, PAGE_BYTES
    for seq, values in each(txn, thread, first, min(last, turns[-1].seq)):
        turns[seq - first].annotations.update(values)
        if (room := room - sum(map(len, [*values, *values.values()]))) < 0:
            del turns[seq - first + 1 :]
            break


def assign(
    txn: Writer, thread: ThreadRow, seq: int, changes: Mapping[str, Annotation | None]
) -> dict[str, str]:
    """Set annotations, deleting those with None, and return all that the turn then has.

    Damaged ones are dropped. The caller saves the thread.
    """
    if (values := integrity.unless_damaged(of_turn, txn, thread, seq)) is None:
        values = {}
        for term in [term for term, at in _indexed(txn, thread.uid) if at == seq]:
            _unindex(txn, thread, seq, term)
    for name, annotation in changes.items():
        if name in values:
            for term in terms_of(name, values.pop(name)):
                _unindex(txn, thread, seq, term)
        if annotation is not None:
            values[name] = annotation.value
            for term in annotation.terms:
                _index(txn, thread, seq, term)
    _put(txn, thread, seq, values)
    return values


def inherit(txn: Writer, source: ThreadRow, fork: ThreadRow) -> None:
    """Copy the annotations of the turns that the fork shares."""
    length = fork.info.turn_count
    for seq, values in list(each(txn, source, 1, length)):
        _put(txn, fork, seq, values)
    for term, seq in _indexed(txn, source.uid) if fork.edits else ():
        if seq <= length:
            _index(txn, fork, seq, term)


def drop_after(txn: Writer, thread: ThreadRow, length: int) -> None:
    """Drop the annotations of the turns past `length`."""
    for seq in [seq for seq, _ in _stored(txn, thread, length + 1, thread.info.turn_count)]:
        names = integrity.unless_damaged(of_turn, txn, thread, seq) or ()
        assign(txn, thread, seq, dict.fromkeys(names))


def drop_all(txn: Writer, uid: bytes) -> set[bytes]:
    """Drop a deleted thread's annotations, and return the terms that TERM still lists it under."""
    terms = {term for term, _ in _indexed(txn, uid)}
    delete_under(txn, keys.annotation_term(uid))
    delete_under(txn, keys.annotations(uid))
    return terms


def term_key(thread: ThreadRow, term: bytes) -> bytes:
    place = threads.place(thread, keys.BY_CREATED)
    return keys.term(thread.namespace, keys.ANNOTATION, term) + place


def has_term(txn: Reader, thread: ThreadRow, term: bytes) -> bool:
    return bool(thread.edits) and any_under(txn, keys.annotation_term(thread.uid, term))


def _stored(txn: Reader, thread: ThreadRow, first: int, last: int) -> Iterator[tuple[int, bytes]]:
    if thread.edits:
        low, high = keys.number(first), keys.number(last + 1)
        for seq, value in txn.scan(keys.annotations(thread.uid), low, high):
            yield keys.parse_number(seq), value


def _indexed(txn: Reader, uid: bytes) -> list[tuple[bytes, int]]:
    return [keys.parse_turn(rest) for rest, _ in txn.scan(keys.annotation_term(uid))]


def _put(txn: Writer, thread: ThreadRow, seq: int, values: Mapping[str, str]) -> None:
    key = keys.annotations(thread.uid, seq)
    if values:
        row = AnnotationsRow(values=values).SerializeToString(deterministic=True)
        txn.put(key, integrity.seal(key, row))
    else:
        txn.delete(key)
    thread.edits += 1


def _index(txn: Writer, thread: ThreadRow, seq: int, term: bytes) -> None:
    txn.put(keys.annotation_term(thread.uid, term, seq), b"")
    txn.put(term_key(thread, term), b"")


def _unindex(txn: Writer, thread: ThreadRow, seq: int, term: bytes) -> None:
    txn.delete(keys.annotation_term(thread.uid, term, seq))
    if not has_term(txn, thread, term):
        txn.delete(term_key(thread, term))


def _damaged(thread: ThreadRow, seq: int) -> Error:
    return failure(
        Reason.DAMAGED,
        f"the annotations of turn {seq} of thread {quoted(thread.info.id)} are damaged;"
        " set or delete one of them to drop them all",
    )
