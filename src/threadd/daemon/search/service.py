"""Serves Search and Recall, each of which first waits for the index of words to be current."""

import asyncio
import shutil
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from threadd import v1
from threadd.daemon.core.store import Store
from threadd.daemon.search.follower import Follower, unavailable
from threadd.daemon.search.recall.call import Recall
from threadd.daemon.search.search import Search
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index, open_index
from threadd.daemon.search.text.query import Query
from threadd.daemon.search.vector.model import Model
from threadd.daemon.search.vector.semantic import Semantic
from threadd.daemon.storage import disk
from threadd.daemon.workers.process import Worker, WorkerFailed

Page = TypeVar("Page")

_ATTEMPTS = 3


class SearchIndex:
    def __init__(self, store: Store, home: Path | None, model: Model | None = None) -> None:
        """Without a home, the indexes are kept in memory. Without a model, there are no vectors."""
        self._store = store
        words, vectors = (home / "index", home / "vectors") if home else (None, None)
        self._directories = [directory for directory in (words, vectors) if directory]
        self.semantic = Semantic(store, vectors, model) if model else None
        set_up = partial(_open_words, words, None if model else vectors, store.engine.id.hex())
        self._follower = Follower(store, "search", set_up)

    async def run(self) -> None:
        """Follow the log until cancelled. Failures are logged and retried."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follower.run())
            if self.semantic:
                tasks.create_task(self.semantic.follower.run())
                tasks.create_task(self.semantic.run())

    def search(
        self, namespace: str, request: v1.SearchRequest
    ) -> AsyncGenerator[v1.SearchResponse]:
        search = Search(self._store, namespace, request)
        return self._serve(search.query, search.pages)

    def recall(
        self, namespace: str, request: v1.RecallRequest
    ) -> AsyncGenerator[v1.RecallResponse]:
        recall = Recall(self._store, namespace, request, self.semantic)
        return self._serve(recall.query, recall.pages)

    async def _serve(
        self, query: Query, pages_from: Callable[[Worker[Index]], AsyncGenerator[Page]]
    ) -> AsyncGenerator[Page]:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                worker = await self._follower.fresh(partial(matching.needs_commit, query=query))
                async with aclosing(pages_from(worker)) as pages:
                    async for page in pages:
                        yield page
                return
            except (WorkerFailed, OSError) as error:
                if attempt == _ATTEMPTS:
                    raise unavailable(error) from None

    async def catch_up(self) -> None:
        """Read the change log to its end, so that trimming it does not cost the indexes."""
        with _or_unavailable():
            await self._follower.fresh()
            if self.semantic:
                await self.semantic.follower.fresh()

    async def rebuild(self) -> None:
        """Rebuild the indexes, so that their files hold nothing of a turn that was freed."""
        with _or_unavailable():
            await self._follower.rebuild()
            if self.semantic:
                await self.semantic.rebuild()

    def disk_bytes(self) -> int:
        """This blocks."""
        return sum(map(disk.size_of, self._directories))

    async def close(self) -> None:
        await self._follower.close()
        if self.semantic:
            await self.semantic.close()


@contextmanager
def _or_unavailable() -> Iterator[None]:
    try:
        yield
    except (WorkerFailed, OSError) as error:
        raise unavailable(error) from None


def _open_words(
    directory: Path | None, unused_vectors: Path | None, store_id: str, discard: bool
) -> Index:
    """A daemon without a model keeps an earlier one's vectors, until something is to be erased."""
    if discard and unused_vectors:
        with suppress(FileNotFoundError):
            shutil.rmtree(unused_vectors)
    return open_index(directory, store_id, discard)
