"""Keeps the turns of threads that were read whole, so that the next read fetches only new ones.

Nothing is served from here until the daemon has confirmed it, so a cached read is never stale.
"""

import threading
from collections import OrderedDict
from typing import NamedTuple

from threadd.common.limits import KIB, MIB

CACHE_BYTES = 32 * MIB
# What an entry costs besides its turns, so that many empty threads are bounded too.
_ENTRY_BYTES = 2 * KIB

# A thread's id, and the view in which it was read.
Key = tuple[str, int]


class Cached(NamedTuple):
    validator: str
    # The pages, serialized and joined, which parses as one page. Callers may change parsed turns.
    pages: bytes

    @property
    def size(self) -> int:
        return len(self.pages) + _ENTRY_BYTES


class TurnCache:
    """When it is full, the thread that was read longest ago goes first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Key, Cached] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    def get(self, key: Key) -> Cached | None:
        return self._entries.get(key)

    def put(self, key: Key, entry: Cached | None) -> None:
        """Replace the key's entry, or with None only drop it."""
        with self._lock:
            if old := self._entries.pop(key, None):
                self.size -= old.size
            if entry and entry.size <= CACHE_BYTES:
                self._entries[key] = entry
                self.size += entry.size
            while self.size > CACHE_BYTES:
                self.size -= self._entries.popitem(last=False)[1].size

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size = 0
