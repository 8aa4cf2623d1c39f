"""Finds the threads that match, best first, while examining as few of them as possible."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from threadd.daemon.core.store import Store
from threadd.daemon.search.claims import Claims, whole_scope
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.matching import Match, Scope
from threadd.daemon.search.text.translation import Tier, TierQuery
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.workers.process import Worker

_MOST_OWNERS = 4096  # One round takes at most this many owners from the index.
_LISTED_PER_OWNER = 16  # Listing a thread for the filter is this much cheaper than ranking one.


class RankedThread(NamedTuple):
    uid: bytes
    # The best match comes first.
    matches: list[Match]


class Ranking:
    """Ranks the threads of one tier. `depth` is how many matches to find in each thread."""

    def __init__(
        self, store: Store, worker: Worker[Index], query: TierQuery, only: ThreadFilter, depth: int
    ) -> None:
        self._store, self._worker, self._query = store, worker, query
        self._filter, self._depth = only, depth
        self._claims = Claims(store, worker, query, only)

    async def within(self, uid: bytes) -> AsyncIterator[list[RankedThread]]:
        if await self._claims.eligible([uid]):
            yield await self._examine([uid], [await self._store.read(whole_scope, uid)])

    async def best_first(self, count: int, skip: set[bytes]) -> AsyncIterator[list[RankedThread]]:
        """Yield the threads not in `skip`, in rounds that start at about `count` and grow.

        Each round takes the next best owners (segments and titles) from the index. A fork may claim
        only part of a segment and score lower, so it waits until no remaining owner can equal it.
        The order is thus total: by score, then newest first, whatever `count` is.
        """
        call, examined = self._worker.call, set(skip)
        owners: list[bytes] = []
        waiting: list[RankedThread] = []
        spread = None
        while True:
            await self._filter.list_more(count * _LISTED_PER_OWNER)
            families = self._filter.families
            if self._query.tier is Tier.SPREAD:
                if spread is None:
                    spread = await call(matching.spread_families, self._query, families)
                families = spread if families is None else spread & families
            best = await call(matching.best_owners, self._query, count, owners, families)
            owners += (match.owner for match in best)
            uids = list(await self._claims.claimants(best) - examined)
            examined.update(uids)
            waiting += await self._examine(uids, await self._claims.scopes(uids))
            waiting.sort(key=lambda found: (found.matches[0].score, found.uid), reverse=True)
            if len(best) < count:
                yield waiting
                return
            ready = sum(found.matches[0].score > best[-1].score for found in waiting)
            yield waiting[:ready]
            del waiting[:ready]
            count = min(count * 4, _MOST_OWNERS)

    async def _examine(self, uids: list[bytes], scopes: list[Scope]) -> list[RankedThread]:
        if not uids:
            return []
        best = await self._worker.call(matching.best_matches, self._query, scopes, self._depth)
        return [RankedThread(uid, found) for uid, found in zip(uids, best, strict=True) if found]
