"""Scans a SortedDict that may be written meanwhile, as the memory store and LMDB's overlay are."""

from collections.abc import Iterator

from sortedcontainers import SortedDict

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import T


def between(
    pairs: "SortedDict[bytes, T]", start: bytes, stop: bytes | None, reverse: bool
) -> Iterator[tuple[bytes, T]]:
    """Each key takes a new seek, because any write would break a SortedDict's iterator."""
    while key := next(pairs.irange(start, stop, (True, False), reverse), None):
        yield key, pairs[key]
        start, stop = (start, key) if reverse else (keys.after(key), stop)
