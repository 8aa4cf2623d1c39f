"""The Search call: it waits for the index to be current, then streams hits tier by tier."""

import math
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.daemon.core import paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.search import hits
from threadd.daemon.search.follower import Follower, unavailable
from threadd.daemon.search.ranking import RankedThread, Ranking
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.query import parse
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.workers.process import Worker, WorkerFailed

_ROLES = ("system", "user", "assistant", "tool", "event")
_ATTEMPTS = 3
_DEFAULT_TURNS = 3
_MOST_TURNS = 1000
_FIRST_ROUND = 128  # The first round of ranking looks for at most this many threads.
_FIELDS = 2  # A title and a summary may take two places among a thread's best matches.
_TYPICAL_SCORE = 10


class SearchIndex:
    def __init__(self, store: Store, directory: Path | None) -> None:
        """Without a directory, the index is kept in memory."""
        self._store = store
        self._follower = Follower(store, directory)

    async def run(self) -> None:
        """Follow the log until cancelled. Failures are logged and retried."""
        await self._follower.run()

    async def search(
        self, namespace: str, request: v1.SearchRequest
    ) -> AsyncGenerator[v1.SearchResponse]:
        search = _Search(self._store, namespace, request)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                worker = await self._follower.fresh(search.query)
                async with aclosing(search.pages(worker)) as pages:
                    async for page in pages:
                        yield page
                return
            except (WorkerFailed, OSError) as error:
                if attempt == _ATTEMPTS:
                    raise unavailable(error) from None

    async def catch_up(self) -> None:
        """Read the change log to its end, so that trimming it does not cost the index."""
        try:
            await self._follower.fresh(None)
        except (WorkerFailed, OSError) as error:
            raise unavailable(error) from None

    async def rebuild(self) -> None:
        """Rebuild the index, so that its files hold no word of a turn that was freed."""
        try:
            await self._follower.rebuild()
        except (WorkerFailed, OSError) as error:
            raise unavailable(error) from None

    async def close(self) -> None:
        await self._follower.close()


class _Search:
    """One request. If the worker fails, the search resumes with a new one and repeats no hit."""

    def __init__(self, store: Store, namespace: str, request: v1.SearchRequest) -> None:
        if request.role and request.role not in _ROLES:
            raise InvalidInput(
                f"role is {quoted(request.role)}; give system, user, assistant or tool"
            )
        self._store = store
        self._namespace = namespace
        self._request = request
        self.query = parse(request.query)
        self._filter = ThreadFilter(store, namespace, request.filter)
        asked = request.turns_per_hit if request.HasField("turns_per_hit") else _DEFAULT_TURNS
        self._turns = min(asked, _MOST_TURNS)
        self._limit = 1 if request.thread_id else request.limit or sys.maxsize
        self._sent: set[bytes] = set()
        self._score = math.inf

    async def pages(self, worker: Worker[Index]) -> AsyncGenerator[v1.SearchResponse]:
        store, request = self._store, self._request
        only = None
        if request.thread_id:
            only = await store.read(threads.load, self._namespace, request.thread_id)
        for tier in matching.tiers(self.query):
            tier_query = matching.TierQuery(self._namespace, request.role, self.query, tier)
            ranking = Ranking(store, worker, tier_query, self._filter, self._turns + _FIELDS)
            count = min(self._remaining, _FIRST_ROUND)
            rounds = (
                ranking.best_first(count, self._sent) if only is None else ranking.within(only.uid)
            )
            async for found in rounds:
                while found and self._remaining:
                    made, taken = await hits.make(
                        store, worker, found[: self._remaining], self.query, self._turns
                    )
                    del found[:taken]
                    for page in paging.split(self._scored(made, tier), v1.Hit.ByteSize):
                        yield v1.SearchResponse(hits=page)
                if not self._remaining:
                    return

    @property
    def _remaining(self) -> int:
        return self._limit - len(self._sent)

    def _scored(self, made: list[tuple[RankedThread, v1.Hit]], tier: int) -> list[v1.Hit]:
        for found, hit in made:
            self._sent.add(found.uid)
            # The score is the tier plus a fraction, and never exceeds that of the hit before.
            best = found.matches[0].score
            self._score = min(self._score, tier + best / (best + _TYPICAL_SCORE))
            hit.rank, hit.score = len(self._sent), self._score
        return [hit for _, hit in made]
