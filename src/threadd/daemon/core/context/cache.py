"""Keeps what Context has worked out about large turns and files, so that a repeat is cheap.

It lives only in memory, and what it has of a thread goes when that is truncated, redacted or
deleted. Keys are digests of content, so an entry is never out of date.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change

T = TypeVar("T")

# About what an entry takes beside its value.
_ENTRY_BYTES = 512


class Cache:
    """When it is full, the entry that was used longest ago goes first."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.bytes = 0
        self._entries: OrderedDict[tuple[bytes, Hashable], tuple[Any, int]] = OrderedDict()
        self._keys: dict[bytes, set[Hashable]] = {}

    @contextmanager
    def of(self, uid: bytes) -> Iterator["ThreadCache"]:
        keys = self._keys.setdefault(uid, set())
        try:
            yield ThreadCache(self, uid, keys)
        finally:
            if not self._keys.get(uid, True):
                del self._keys[uid]

    def notice(self, logged: Sequence[LogEntry]) -> None:
        for entry in logged:
            if entry.topic in self._keys:
                kind = Change.FromString(entry.payload).event.WhichOneof("kind")
                if kind in ("truncated", "redacted", "deleted"):
                    for key in self._keys.pop(entry.topic):
                        self.bytes -= self._entries.pop((entry.topic, key))[1]

    def find(self, uid: bytes, key: Hashable) -> tuple[Any, int] | None:
        if found := self._entries.get((uid, key)):
            self._entries.move_to_end((uid, key))
        return found

    def add(self, uid: bytes, keys: set[Hashable], key: Hashable, value: object, size: int) -> None:
        """`keys` are those that `of` gave. They are stale if the thread has lost turns since."""
        if self._keys.get(uid) is not keys or key in keys:
            return
        keys.add(key)
        self._entries[uid, key] = value, size + _ENTRY_BYTES
        self.bytes += size + _ENTRY_BYTES
        while self.bytes > self._max_bytes:
            (owner, oldest), (_, freed) = self._entries.popitem(last=False)
            self.bytes -= freed
            self._keys[owner].remove(oldest)
            if not self._keys[owner]:
                del self._keys[owner]


class ThreadCache:
    """The cache, as one call on one thread uses it."""

    def __init__(self, cache: Cache, uid: bytes, keys: set[Hashable]) -> None:
        self._cache, self._uid, self._keys = cache, uid, keys

    async def get(
        self,
        key: Hashable,
        make: Callable[[], Awaitable[T]],
        size_of: Callable[[T], int] = lambda _: 0,
    ) -> T:
        value: T
        if found := self._cache.find(self._uid, key):
            value = found[0]
        else:
            value = await make()
            self._cache.add(self._uid, self._keys, key, value, size_of(value))
        return value
