"""The saver's cache of threads. Each write has the daemon check that the cache was current."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from threadd import v1
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._nodes import NodeCache
from threadd.integrations.langgraph._write_buffer import WriteBuffer

_BUDGET_BYTES = 64 * 2**20
_THREAD_BYTES = 2048


class Latest(NamedTuple):
    """The newest root checkpoint, and the turns that show it."""

    id: str
    # The version of the LATEST record, which holds `id`.
    version: int
    head: str
    # The mark of the list that the turns show (see `_marks`): "" without turns, None if unknown.
    mark: str | None


class CachedThread(NodeCache):
    """What the saver knows of a thread. It is valid until the thread's EPOCH record changes."""

    def __init__(self, epoch: v1.Record) -> None:
        super().__init__()
        self.epoch = epoch
        self.latest: Latest | None = None
        # A head at which the epoch was seen to be current. A redaction changes both.
        self.checked_head = ""
        # The version and key of the newest node. Writes check it as well as the epoch, because a
        # restored backup may have the same epoch and fewer nodes.
        self.newest = (0, b"")
        # A checkpoint's id, and the messages that its DeltaChannel was last found to hold.
        self.replayed: tuple[str, list[Any]] | None = None
        self.write_buffer = WriteBuffer[Edit]()
        # The names of the thread's DeltaChannels.
        self.deltas: set[str] = set()
        # Which of user, app and ttl the thread is known to have.
        self.fields: set[str] = set()
        self.size = _THREAD_BYTES


class Cache:
    """An LRU cache of threads. The most recent one stays, whatever its size."""

    def __init__(self) -> None:
        self._threads: OrderedDict[str, CachedThread] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._total = 0
        self._lock = threading.Lock()

    def get(self, thread_id: str) -> CachedThread | None:
        return self._threads.get(thread_id)

    def keep(self, thread_id: str, known: CachedThread) -> None:
        with self._lock:
            self._drop(thread_id)
            self._threads[thread_id] = known
            self._sizes[thread_id] = size = known.size
            self._total += size
            while self._total > _BUDGET_BYTES and len(self._threads) > 1:
                self._drop(next(iter(self._threads)))

    def forget(self, thread_id: str) -> None:
        with self._lock:
            self._drop(thread_id)

    def _drop(self, thread_id: str) -> None:
        self._threads.pop(thread_id, None)
        self._total -= self._sizes.pop(thread_id, 0)
