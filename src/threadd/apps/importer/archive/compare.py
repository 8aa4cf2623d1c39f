"""Compares an archived thread with one in the store."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import threadd
from threadd import v1


def common_turns(
    db: "threadd.Client", held: v1.Thread, header: v1.ArchivedThread, own: list[v1.Entry]
) -> int:
    """Count the equal leading turns. `header.shared_with` is an id in the store, or empty."""
    start = min(header.shared, held.turn_count)
    inherited: Iterator[v1.Turn] = iter(())
    if start and header.shared_with:
        diff = db.call(v1.DiffRequest(left_id=held.id, right_id=header.shared_with))
        start = min(start, diff.shared)
        inherited = _read(db, header.shared_with, start, header.shared)
    archived = chain(inherited, (entry.turn.turn for entry in own if entry.HasField("turn")))
    for theirs, ours in zip(archived, _read(db, held.id, start, held.turn_count), strict=False):
        if theirs != ours and not _is_redacted_copy(theirs, ours):
            break
        start += 1
    return start


def without_known(
    db: "threadd.Client", held: v1.Thread, common: int, own: list[v1.Entry]
) -> Iterator[v1.Entry]:
    """The entries, less the enqueued turns that the stored thread holds or has accepted."""
    known: Counter[bytes] = Counter()
    if any(entry.HasField("enqueued") for entry in own):
        # The inbox comes first, so that a turn which is accepted meanwhile is not missed.
        thread = db.thread(held.id, check=False)
        known.update(_identity(turn.proto) for turn in thread.inbox())
        known.update(_identity(turn.proto) for turn in thread.turns(start=common + 1))
    for entry in own:
        if entry.HasField("enqueued") and known[identity := _identity(entry.enqueued)]:
            known[identity] -= 1
        else:
            yield entry


def _is_redacted_copy(theirs: v1.Turn, ours: v1.Turn) -> bool:
    same = (theirs.id, theirs.role, theirs.created_at) == (ours.id, ours.role, ours.created_at)
    return same and (theirs.redacted or ours.redacted)


def _identity(turn: v1.Turn) -> bytes:
    """Accept keeps a turn's time and content, but may have to drop its id."""
    kept = v1.Turn(created_at=turn.created_at, parts=turn.parts, native=turn.native)
    return hashlib.sha256(kept.SerializeToString(deterministic=True)).digest()


def _read(db: "threadd.Client", thread_id: str, after: int, last: int) -> Iterator[v1.Turn]:
    if after < last:
        request = v1.ReadRequest(thread_id=thread_id, range=v1.Range(first=after + 1, last=last))
        with db.stream(request) as pages:
            for page in pages:
                for turn in page.turns:
                    turn.ClearField("annotations")  # An archive has them as entries of their own.
                    yield turn
