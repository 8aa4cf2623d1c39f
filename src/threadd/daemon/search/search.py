"""One Search request, which streams hits tier by tier."""

import math
import sys
from collections.abc import AsyncGenerator

from threadd import v1
from threadd.common.search.query import checked_role, parse
from threadd.daemon.core import paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.search import hits
from threadd.daemon.search.ranking import RankedThread, Ranking
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.translation import TierQuery, tiers
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.workers.process import Worker

_DEFAULT_TURNS = 3
_MOST_TURNS = 1000
_FIRST_ROUND = 128  # The first round of ranking looks for at most this many threads.
_FIELDS = 2  # A title and a summary may take two places among a thread's best matches.
_TYPICAL_SCORE = 10


class Search:
    """If the worker fails, the search resumes with a new one and repeats no hit."""

    def __init__(self, store: Store, namespace: str, request: v1.SearchRequest) -> None:
        checked_role(request.role)
        self._store = store
        self._namespace = namespace
        self._request = request
        self.query = parse(request.query)
        self._filter = ThreadFilter(store, namespace, request.filter)
        asked = request.turns_per_hit if request.HasField("turns_per_hit") else _DEFAULT_TURNS
        self._turns = min(asked, _MOST_TURNS)
        self._end = 1 if request.thread_id else request.offset + (request.limit or sys.maxsize)
        # The threads that were sent, or skipped for the offset.
        self._passed: set[bytes] = set()
        self._score = math.inf

    async def pages(self, worker: Worker[Index]) -> AsyncGenerator[v1.SearchResponse]:
        store, request = self._store, self._request
        only = None
        if request.thread_id:
            only = await store.read(threads.load, self._namespace, request.thread_id)
        for tier in tiers(self.query):
            tier_query = TierQuery(self._namespace, request.role, self.query, tier)
            ranking = Ranking(store, worker, tier_query, self._filter, self._turns + _FIELDS)
            # One more than is wanted shows that no other thread ties with the last.
            count = min(self._remaining + 1, _FIRST_ROUND)
            rounds = (
                ranking.best_first(count, self._passed)
                if only is None
                else ranking.within(only.uid)
            )
            async for found in rounds:
                skipped = max(request.offset - len(self._passed), 0)
                self._passed.update(one.uid for one in found[:skipped])
                del found[:skipped]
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
        return max(self._end - len(self._passed), 0)

    def _scored(self, made: list[tuple[RankedThread, v1.Hit]], tier: int) -> list[v1.Hit]:
        for found, hit in made:
            self._passed.add(found.uid)
            # The score is the tier plus a fraction, and never exceeds that of the hit before.
            best = found.matches[0].score
            self._score = min(self._score, tier + best / (best + _TYPICAL_SCORE))
            hit.rank, hit.score = len(self._passed), self._score
        return [hit for _, hit in made]
