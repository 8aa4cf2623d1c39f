"""Finds the threads that match, best first, looking at no more of them than it must."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from threadd.daemon.core.store import Store
from threadd.daemon.search.claims import Claims, whole_scope
from threadd.daemon.search.selection import Selection
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.matching import Match, Question, Scope, Tier
from threadd.daemon.workers.process import Worker

_MOST_OWNERS = 4096  # in one round
_LISTED_PER_OWNER = 16  # listing a thread for the filter is about this much cheaper
_ROUNDING = 1 - 1e-5  # tantivy adds a score's parts in no fixed order


class Found(NamedTuple):
    uid: bytes
    # The best one first.
    matches: list[Match]


class Ranking:
    """For one question, so one tier. `depth` is how many matches to find in each thread."""

    def __init__(
        self,
        store: Store,
        worker: Worker[Index],
        question: Question,
        selection: Selection,
        depth: int,
    ) -> None:
        self._store = store
        self._worker = worker
        self._question = question
        self._selection = selection
        self._depth = depth
        self._claims = Claims(store, worker, question, selection)

    async def within(self, uid: bytes) -> AsyncIterator[list[Found]]:
        if await self._claims.eligible([uid]):
            yield await self._examine([uid], [await self._store.read(whole_scope, uid)])

    async def best_first(self, count: int, skip: set[bytes]) -> AsyncIterator[list[Found]]:
        """Rounds of threads, the first of about `count`, and none of those in `skip`.

        Each round takes the next best owners from the index. Forks may claim only part of one, and
        so score lower: they wait until no owner that is left can beat them.
        """
        examined = set(skip)
        owners: list[bytes] = []
        waiting: list[Found] = []
        spread = None
        while True:
            await self._selection.explore(count * _LISTED_PER_OWNER)
            families = self._selection.families
            if self._question.tier is Tier.SPREAD:
                if spread is None:
                    spread = await self._worker.call(
                        matching.spread_families, self._question, families
                    )
                families = spread if families is None else spread & families
            best = await self._worker.call(
                matching.best_owners, self._question, count, owners, families
            )
            owners += (match.owner for match in best)
            uids = list(await self._claims.claimants(best) - examined)
            examined.update(uids)
            waiting += await self._examine(uids, await self._claims.scopes(uids))
            waiting.sort(key=lambda found: (found.matches[0].score, found.uid), reverse=True)
            if len(best) < count:
                yield waiting
                return
            ready = sum(found.matches[0].score >= best[-1].score * _ROUNDING for found in waiting)
            yield waiting[:ready]
            del waiting[:ready]
            count = min(count * 4, _MOST_OWNERS)

    async def _examine(self, uids: list[bytes], scopes: list[Scope]) -> list[Found]:
        if not uids:
            return []
        best = await self._worker.call(matching.best_matches, self._question, scopes, self._depth)
        return [Found(uid, matches) for uid, matches in zip(uids, best, strict=True) if matches]
