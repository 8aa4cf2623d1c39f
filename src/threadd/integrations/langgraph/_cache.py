"""What a saver remembers of threads. Each write has the daemon check what it relied on."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from threadd import v1
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._nodes import Memory
from threadd.integrations.langgraph._write_buffer import Pool

_BUDGET_BYTES = 64 * 2**20
_THREAD_BYTES = 2048


class Front(NamedTuple):
    """The newest root checkpoint, and the turns that show it."""

    id: str
    # Of the record that names it.
    version: int
    head: str
    # The mark of the last turn. Empty without turns, and None if the saver did not write it.
    mark: str | None


class Known(Memory):
    """What is true of a thread for as long as its epoch stays."""

    def __init__(self, epoch: v1.Record) -> None:
        super().__init__()
        self.epoch = epoch
        self.front: Front | None = None
        # The version and key of the newest node. A restored backup may lack it in the same epoch.
        self.newest = (0, b"")
        # A checkpoint's id, and the messages that its DeltaChannel was last found to hold.
        self.replayed: tuple[str, list[Any]] | None = None
        self.pool = Pool[Edit]()
        # The DeltaChannels. LangGraph saves no checkpoint until the writes to them are saved.
        self.deltas: set[str] = set()
        self.size = _THREAD_BYTES


class Cache:
    """The threads that were used last. The one in use stays, whatever its size."""

    def __init__(self) -> None:
        self._threads: OrderedDict[str, Known] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._total = 0
        self._lock = threading.Lock()

    def get(self, thread_id: str) -> Known | None:
        return self._threads.get(thread_id)

    def keep(self, thread_id: str, known: Known) -> None:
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
