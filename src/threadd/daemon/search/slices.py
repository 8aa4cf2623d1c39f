"""Reading much of the store without holding the event loop for long."""

import asyncio
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

T = TypeVar("T")
R = TypeVar("R")

_SECONDS = 0.002
_KEYS = 1024


async def read_each(store: Store, rule: Callable[[Reader, T], R], items: Sequence[T]) -> list[R]:
    """The rule's answer for each item. The store may change between one item and the next."""

    def some(txn: Reader, start: int) -> list[R]:
        answers, spent = [], 0.0
        for at in txn.ahead(range(start, len(items)), lambda txn, at: rule(txn, items[at])):
            began = time.monotonic()
            answers.append(rule(txn, items[at]))
            # The first may have waited for a database, which holds no one up.
            if at > start and (spent := spent + time.monotonic() - began) > _SECONDS:
                break
        return answers

    results: list[R] = []
    while len(results) < len(items):
        results += await store.read(some, len(results))
        await asyncio.sleep(0)
    return results


class IdScan:
    """The uids or segment ids that end the keys under a prefix."""

    def __init__(self, prefix: bytes, low: bytes = b"", high: bytes | None = None) -> None:
        self._prefix, self._low, self._high = prefix, low, high
        self.finished = False

    async def take(self, store: Store, count: int = _KEYS) -> list[bytes]:
        """The next `count`, or all that are left."""
        ids: list[bytes] = []
        while len(ids) < count and not self.finished:
            wanted = min(count - len(ids), _KEYS)
            found = await store.read(self._keys, wanted)
            ids += (key[-keys.ID_BYTES :] for key in found)
            self.finished = len(found) < wanted
            if found:
                self._low = keys.after(found[-1])
            await asyncio.sleep(0)
        return ids

    def _keys(self, txn: Reader, count: int) -> list[bytes]:
        return [key for key, _ in islice(txn.scan(self._prefix, self._low, self._high), count)]
