"""Helpers for the entries of an archive, shared by the daemon and the importer."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice

from threadd import v1
from threadd.common.limits import PAGE_BYTES
from threadd.common.sorting import in_order
from threadd.formats.messages.media import media_in

# What a key counts for besides its text, so that many short ones also fill a page.
_KEY_BYTES = 128


def artifact_ids(entry: v1.Entry) -> set[str]:
    """The ids of the artifacts that an entry refers to."""
    turn = entry.enqueued if entry.HasField("enqueued") else entry.turn.turn
    named = {media.artifact_id for media in media_in(turn)}
    return {*named, entry.reference.artifact.id} - {""}


def state_changes(
    before: Mapping[str, str], after: Mapping[str, str], pace: Callable[[], None] = lambda: None
) -> Iterator[v1.Entry]:
    """Entries of about a page each that turn one state into another."""
    change, size = v1.ArchivedState(), 0
    for key in in_order(chain(after, (key for key in before if key not in after)), pace):
        if key not in after:
            change.delete_keys.append(key)
        elif before.get(key) != after[key]:
            change.values[key] = after[key]
        else:
            continue
        size += _KEY_BYTES + len(key) + len(after.get(key, ""))
        if size >= PAGE_BYTES:
            yield v1.Entry(state=change)
            change, size = v1.ArchivedState(), 0
    if size:
        yield v1.Entry(state=change)


def in_pieces(entry: v1.Entry, most_keys: int) -> Iterator[v1.Entry]:
    """The entry or, if it changes more state keys than that, several with the same effect."""
    change = entry.state
    if len(change.values) + len(change.delete_keys) <= most_keys:
        yield entry
        return
    if change.reset:
        yield v1.Entry(state=v1.ArchivedState(reset=True))
    deleted, pairs = iter(change.delete_keys), iter(change.values.items())
    while keys := list(islice(deleted, most_keys)):
        yield v1.Entry(state=v1.ArchivedState(delete_keys=keys))
    while values := dict(islice(pairs, most_keys)):
        yield v1.Entry(state=v1.ArchivedState(values=values))


def after(own: list[v1.Entry], length: int) -> Iterator[v1.Entry]:
    """The entries after the first `length` turns, led by a reset to the state at that point."""
    state: dict[str, str] = {}
    start = 0
    for index, entry in enumerate(own):
        if entry.HasField("turn") and entry.turn.turn.seq <= length:
            start = index + 1
    for entry in own[:start]:
        state.update(entry.state.values)
        for key in entry.state.delete_keys:
            state.pop(key, None)
    yield v1.Entry(state=v1.ArchivedState(reset=True))
    yield from state_changes({}, state)
    yield from own[start:]


def rename(header: v1.ArchivedThread, own: list[v1.Entry], uids: Mapping[str, str]) -> None:
    """Replace archived uids, in place, with the new uids of the threads already loaded."""
    for lineage in (header.thread.lineage, *(each.lineage for each in header.ancestors)):
        if lineage.source_uid:
            lineage.source_uid = uids.get(lineage.source_uid, lineage.source_uid)
            lineage.root_uid = uids.get(lineage.root_uid, lineage.root_uid)
    for entry in own:
        if writer := entry.turn.writer_uid:
            entry.turn.writer_uid = uids.get(writer, writer)
