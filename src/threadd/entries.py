"""What the daemon and the importer both know about the entries of an archive."""

from collections.abc import Iterator, Mapping

from threadd import v1
from threadd.formats.messages.media import media_in
from threadd.limits import PAGE_BYTES


def artifact_ids(entry: v1.Entry) -> set[str]:
    """The artifacts that it needs."""
    named = {media.artifact_id for media in media_in(entry.turn.turn)}
    return {*named, entry.reference.artifact.id} - {""}


def state_changes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[v1.Entry]:
    """Entries of about a page each that turn one state into another."""
    change, size = v1.ArchivedState(), 0
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            change.delete_keys.append(key)
        elif before.get(key) != after[key]:
            change.values[key] = after[key]
        else:
            continue
        size += 1 + len(key) + len(after.get(key, ""))
        if size >= PAGE_BYTES:
            yield v1.Entry(state=change)
            change, size = v1.ArchivedState(), 0
    if size:
        yield v1.Entry(state=change)
