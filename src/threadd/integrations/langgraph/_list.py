"""Listing checkpoints, newest first. Values are loaded one checkpoint at a time."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id

from threadd import v1
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _read as reading
from threadd.integrations.langgraph._layout import Entry
from threadd.integrations.langgraph._link import Link
from threadd.integrations.langgraph._thread import TAG, Thread

_PAGE_RECORDS = 256


async def thread_ids(link: Link) -> list[str]:
    # Sort by creation, so that a thread which is updated during the listing is not missed.
    request = v1.ListRequest(filter=v1.Filter(tags=[TAG]), sort="SORT_CREATED")
    return [thread.id for page in await link.pages(request) for thread in page.threads]


class Listing:
    def __init__(
        self,
        link: Link,
        thread: Callable[[Link, object], Thread],
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> None:
        place = (config or {}).get("configurable", {})
        self._link = link
        self._thread = partial(thread, link)
        self._thread_id = place.get("thread_id")
        self._namespace: str | None = place.get("checkpoint_ns")
        self._id = place.get("checkpoint_id")
        self._filter = filter or {}
        self._before = get_checkpoint_id(before) if before else None
        self._left = limit
        # The thread id, the epoch at the time of the search, and the entry.
        self._found: deque[tuple[str, int, Entry]] = deque()
        self._more = True

    async def next(self) -> CheckpointTuple | None:
        while (self._found or self._more) and (self._left is None or self._left > 0):
            if not self._found:
                await self._search()
            elif result := await self._load(*self._found.popleft()):
                self._left = self._left and self._left - 1
                return result
        return None

    async def _search(self) -> None:
        self._more = False
        ids = await thread_ids(self._link) if self._thread_id is None else [self._thread_id]
        found: list[tuple[str, int, Entry]] = []
        for thread in map(self._thread, ids):
            entries = await thread.attempt(partial(self._entries, thread)) or []
            found += ((thread.id, thread.known.epoch.version, entry) for entry in entries)
            if self._left is not None:
                found = _newest_first(found)[: self._left]
        self._found += _newest_first(found)

    async def _entries(self, thread: Thread) -> list[Entry]:
        namespace, before = self._namespace, self._before
        paged = namespace is not None and self._thread_id is not None and not self._id
        if namespace is not None and paged:
            end = layout.checkpoint(namespace, before) if before else None
            entries = await reading.page(thread, namespace, end, _PAGE_RECORDS)
        elif namespace is not None and self._id:
            entry = await reading.find(thread, namespace, self._id)
            entries = [entry] if entry else []
        else:
            entries = layout.entries(await thread.scan(layout.checkpoints(namespace)))
        wanted = [
            entry
            for entry in entries
            if (not before or entry.row.id < before) and (self._id or entry.row.id) == entry.row.id
        ]
        wanted = await reading.matching(thread, wanted, self._filter)
        if paged and entries:
            self._more, self._before = True, entries[-1].row.id
        return wanted

    async def _load(self, thread_id: str, epoch: int, entry: Entry) -> CheckpointTuple | None:
        thread = self._thread(thread_id)

        async def step() -> CheckpointTuple | None:
            current: Entry | None = entry
            if thread.known.epoch.version != epoch:  # it may have been pruned since
                current = await reading.find(thread, entry.row.namespace, entry.row.id)
            return None if current is None else await reading.tuple_of(thread, current)

        return await thread.attempt(step)


def _newest_first(found: list[tuple[str, int, Entry]]) -> list[tuple[str, int, Entry]]:
    return sorted(found, key=lambda item: item[2].row.id, reverse=True)
