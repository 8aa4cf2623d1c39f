"""A daemon's own indexes. Search and Recall first wait for the index of words to be current."""

import asyncio
import logging
import shutil
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from threadd import v1
from threadd.common.search.query import Query
from threadd.daemon.core.store import Store
from threadd.daemon.search.follower import Follower, unavailable
from threadd.daemon.search.recall.call import Recall
from threadd.daemon.search.search import Search
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index, open_index
from threadd.daemon.search.vector.model import Model
from threadd.daemon.search.vector.semantic import Semantic
from threadd.daemon.storage import disk
from threadd.daemon.workers.process import Worker, WorkerFailed

log = logging.getLogger(__name__)

Page = TypeVar("Page")

_WORDS, _VECTORS = "index", "vectors"
_ATTEMPTS = 3
_BEHIND_SECONDS = 0.5


class Behind(Exception):
    """The index is catching up, and another may answer sooner."""


class LocalIndex:
    """A call that is not `patient` raises Behind instead of waiting for an index to catch up."""

    def __init__(self, store: Store, home: Path | None, model: Model | None = None) -> None:
        self._store = store
        words, vectors = (home / _WORDS, home / _VECTORS) if home else (None, None)
        self._directories = [directory for directory in (words, vectors) if directory]
        self.semantic = Semantic(store, vectors, model) if model else None
        set_up = partial(_open_words, words, None if model else vectors, store.engine.id.hex())
        self._follower = Follower(store, "search", set_up)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follower.run())
            if self.semantic:
                tasks.create_task(self.semantic.follower.run())
                tasks.create_task(self.semantic.run())

    def search(
        self, namespace: str, request: v1.SearchRequest, patient: bool = True
    ) -> AsyncGenerator[v1.SearchResponse]:
        search = Search(self._store, namespace, request)
        return self._serve(search.query, search.pages, patient)

    def recall(
        self, namespace: str, request: v1.RecallRequest, patient: bool = True
    ) -> AsyncGenerator[v1.RecallResponse]:
        recall = Recall(self._store, namespace, request, self.semantic)
        if not patient and self.semantic and not self.semantic.is_warm:
            raise Behind
        return self._serve(recall.query, recall.pages, patient)

    async def _serve(
        self,
        query: Query,
        pages_from: Callable[[Worker[Index]], AsyncGenerator[Page]],
        patient: bool,
    ) -> AsyncGenerator[Page]:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                worker = await self._fresh(query, patient)
                async with aclosing(pages_from(worker)) as pages:
                    async for page in pages:
                        yield page
                return
            except (WorkerFailed, OSError) as error:
                if attempt == _ATTEMPTS:
                    raise unavailable(error) from None

    async def _fresh(self, query: Query, patient: bool) -> Worker[Index]:
        if not patient and self._follower.busy_seconds > _BEHIND_SECONDS:
            raise Behind
        try:
            async with asyncio.timeout(None if patient else _BEHIND_SECONDS) as timeout:
                return await self._follower.fresh(partial(matching.needs_commit, query=query))
        except TimeoutError:
            if timeout.expired():
                raise Behind from None
            raise

    async def ready(self) -> None:
        """Wait until a search need not wait long."""
        with _or_unavailable():
            await self._follower.fresh()

    async def catch_up(self) -> None:
        with _or_unavailable():
            await self._follower.fresh()
            if self.semantic:
                await self.semantic.follower.fresh()

    async def rebuild(self, compaction: bytes) -> None:
        with _or_unavailable():
            await self._follower.rebuild(compaction)
            if self.semantic:
                await self.semantic.rebuild(compaction)

    async def status(self) -> v1.StatsResponse:
        return v1.StatsResponse(semantic=await self.semantic.status() if self.semantic else None)

    def disk_bytes(self) -> int:
        return sum(map(disk.size_of, self._directories))

    async def close(self) -> None:
        await self._follower.close()
        if self.semantic:
            await self.semantic.close()


def remove(home: Path) -> None:
    """Remove the indexes of a daemon that no longer keeps any: no `compact` would reach them."""
    for directory in (home / _WORDS, home / _VECTORS):
        with suppress(FileNotFoundError):
            shutil.rmtree(directory)
            log.info("removed %s, since this daemon keeps no search index", directory)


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
