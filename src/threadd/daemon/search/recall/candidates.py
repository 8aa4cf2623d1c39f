"""Chooses the threads whose turns Recall scores."""

from collections.abc import Sequence

from threadd.daemon.core import paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.search.claims import Claims, whole_scope
from threadd.daemon.search.recall.scoring import Candidate, Near
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.matching import Scope
from threadd.daemon.search.text.translation import TierQuery
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.storage.engine import Reader
from threadd.daemon.workers.process import Worker

# If no more threads than this pass the filter, all are scored.
_FEW_THREADS = 128
# Otherwise the index names this many, or twice the number of passages if that is more.
_POOL = 48
_LISTED_THREADS = 2048
_MOST_OWNERS = 4096
_LISTED_PER_OWNER = 16


class Candidates:
    def __init__(
        self,
        store: Store,
        worker: Worker[Index],
        asked: TierQuery,
        only: ThreadFilter,
        exclude_thread_id: str,
    ) -> None:
        self._store, self._worker, self._asked, self._filter = store, worker, asked, only
        self._exclude_thread_id = exclude_thread_id
        self._claims = Claims(store, worker, asked, only)

    async def one(self, thread_id: str) -> list[Candidate]:
        uid = (await self._store.read(threads.load, self._asked.namespace, thread_id)).uid
        if not await self._claims.eligible([uid]):
            return []
        return await self._made([uid], [await self._store.read(whole_scope, uid)])

    async def all_if_few(self) -> list[Candidate] | None:
        await self._filter.list_more(_LISTED_THREADS)
        passing = self._filter.message_counts
        if passing is None or len(passing) > _FEW_THREADS:
            return None
        uids = list(passing)
        self._claims.admit(uids)
        return await self._made(uids, await self._claims.scopes(uids))

    async def likeliest(self, limit: int, near: Sequence[Near]) -> list[Candidate]:
        """The threads with the best single turns, by words and by meaning."""
        wanted = count = max(_POOL, 2 * limit)
        owners: list[bytes] = []
        found: set[bytes] = set()
        while len(found) <= limit:  # One of them may be the excluded thread.
            if owners:
                await self._filter.list_more(count * _LISTED_PER_OWNER)
            families = self._filter.families
            best = await self._worker.call(
                matching.best_owners, self._asked, count, owners, families
            )
            owners += (match.owner for match in best)
            found.update(await self._first_claimants(best, wanted))
            if len(best) < count:
                break
            count = min(count * 4, _MOST_OWNERS)
        uids = list(found.union(await self._first_claimants(near, wanted // 2)))
        return await self._made(uids, await self._claims.scopes(uids))

    async def _first_claimants(self, best: Sequence[matching.Located], count: int) -> set[bytes]:
        """The threads that claim the first of the matches, until there are `count` of them."""
        found: set[bytes] = set()
        for start in range(0, len(best), count):
            found |= await self._claims.claimants(best[start : start + count])
            if len(found) >= count:
                break
        return found

    async def _made(self, uids: list[bytes], scopes: list[Scope]) -> list[Candidate]:
        excluded = await self._store.read(self._excluded) if self._exclude_thread_id else {}
        if (known := self._filter.message_counts) is None:
            lengths = await paging.read_each(self._store.engine, _message_count, uids)
        else:
            lengths = [known.get(uid, 0) for uid in uids]
        made = map(Candidate, uids, (_without(scope, excluded) for scope in scopes), lengths)
        return [candidate for candidate in made if candidate.scope]

    def _excluded(self, txn: Reader) -> Scope:
        entry = threads.id_entry(txn, self._asked.namespace, self._exclude_thread_id)
        return {} if entry is None else whole_scope(txn, entry[1])


def _without(scope: Scope, excluded: Scope) -> Scope:
    """What a thread holds of a segment is always its start, so what is left is its end."""
    left = {}
    for owner, (first, last) in scope.items():
        start = max(first, excluded[owner][1] + 1) if owner in excluded else first
        if start <= last:
            left[owner] = start, last
    return left


def _message_count(txn: Reader, uid: bytes) -> int:
    row = threads.if_sound(txn, uid)
    return 0 if row is None else row.info.message_count
