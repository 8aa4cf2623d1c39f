"""List: the threads that pass a filter, in a sort order."""

from collections.abc import AsyncIterator, Iterator
from itertools import islice

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core import paging, threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import facets, filters
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow

# One page looks at this many threads. A term that has no more than these is sorted in memory.
_PAGE_THREADS = 512
_SORTS = {
    v1.Sort.SORT_UNSPECIFIED: keys.BY_UPDATED,
    v1.Sort.SORT_CREATED: keys.BY_CREATED,
    v1.Sort.SORT_MESSAGE_COUNT: keys.BY_MESSAGE_COUNT,
}

Placed = tuple[bytes, ThreadRow]
# The index to scan or, if the candidates are few, their places in the sort order.
_Plan = bytes | list[bytes]


class Walk:
    """The threads that pass a filter, in order, each with its place in that order."""

    def __init__(
        self,
        store: Store,
        namespace: str,
        wanted: v1.Filter,
        sort: bytes = keys.BY_CREATED,
        ascending: bool = True,
        place: bytes = b"",
    ) -> None:
        self._engine, self._sort, self._ascending = store.engine, sort, ascending
        self._order = keys.order(namespace, sort)
        self._matcher = filters.Matcher(namespace, wanted, store.limits)
        self._confined = namespace if isinstance(namespace, Confined) else None
        name = {keys.BY_CREATED: "created", keys.BY_UPDATED: "updated"}.get(sort)
        low, high = filters.time_range(wanted, name) if name else (None, None)
        self._low = b"" if low is None else keys.rank(low)
        self._high = None if high is None else keys.rank(high)
        self.done = False
        self.place = place
        # The uids of the damaged threads that it passed over. Any of them might pass the filter.
        self.damaged: set[bytes] = set()
        self._plan: _Plan | None = None

    def _page(self, txn: Reader, after: bytes, most: int) -> tuple[list[Placed], bytes | None]:
        """Up to `most` threads past `after`, and the place to go on from, if more may follow."""
        found: list[Placed] = []
        budget = paging.Budget(_PAGE_THREADS)
        for place, row in self._candidates(txn, after):
            if row is not None and self._matcher.passes(txn, row):
                found.append((place, row))
                budget.spend(row.ByteSize())
            else:
                budget.spend(0)
            if len(found) >= most or budget.is_spent:
                return found, place
        return found, None

    async def next(self, most: int = _PAGE_THREADS) -> list[Placed]:
        """The next page of threads. It may be empty even though more follow."""
        found, place = await paging.read(self._engine, self._page, self.place, most)
        self.done, self.place = place is None, place or self.place
        return found

    def _candidates(self, txn: Reader, after: bytes) -> Iterator[tuple[bytes, ThreadRow | None]]:
        low, high = self._low, self._high
        if after and self._ascending:
            low = max(low, keys.after(after))
        elif after:
            high = min(high or after, after)
        if self._plan is None:
            self._plan = self._make_plan(txn)
        if isinstance(self._plan, bytes):
            entries = txn.scan(self._plan, low, high, reverse=not self._ascending)
            return self._rows(txn, (place for place, _ in entries))
        left = [place for place in self._plan if low <= place and (high is None or place < high)]
        # A thread may have moved, or gone, since the plan was made.
        stays = paging.load_each(txn, lambda txn, place: txn.get(self._order + place), left)
        return self._rows(
            txn, (p for p, entry in zip(left, stays, strict=True) if entry is not None)
        )

    def _make_plan(self, txn: Reader) -> _Plan:
        if self._confined and self._confined.thread_uid:
            only = threads.if_sound(txn, bytes.fromhex(self._confined.thread_uid))
            return [] if only is None else [threads.place(only, self._sort)]
        rarest, size = b"", _PAGE_THREADS + 1
        for term in self._matcher.terms:
            if (found := len(list(islice(txn.scan(term), size)))) < size or not rarest:
                rarest, size = term, found
        if rarest and self._sort == keys.BY_CREATED:
            return rarest
        if size > _PAGE_THREADS and self._confined is None:
            return self._order
        rows = self._rows(txn, (place for place, _ in txn.scan(rarest)))
        places = (threads.place(row, self._sort) for _, row in rows if row is not None)
        return sorted(places, reverse=not self._ascending)

    def _rows(
        self, txn: Reader, places: Iterator[bytes]
    ) -> Iterator[tuple[bytes, ThreadRow | None]]:
        def load(txn: Reader, place: bytes) -> tuple[bytes, ThreadRow | None]:
            return place, threads.if_sound(txn, keys.trailing_id(place))

        for place, row in paging.load_each(txn, load, places):
            if row is None:
                self.damaged.add(keys.trailing_id(place))
            yield place, row


async def list_threads(
    store: Store, namespace: str, request: v1.ListRequest
) -> AsyncIterator[v1.ListResponse]:
    if request.sort not in _SORTS:
        names = ", ".join(v1.Sort.keys())
        raise InvalidInput(f"sort {request.sort} is unknown; give one of {names}")
    question = v1.ListRequest(filter=request.filter, sort=request.sort, ascending=request.ascending)
    asked = keys.digest(namespace + question.SerializeToString(deterministic=True).hex())[:8]
    place, skip = b"", request.offset
    if request.resume_token:
        (token_for, place), skip = paging.parse_token(request.resume_token, "o", 2), 0
        if token_for != asked or len(place) != keys.RANK_BYTES + keys.ID_BYTES:
            raise paging.foreign_token()
    walk = Walk(store, namespace, request.filter, _SORTS[request.sort], request.ascending, place)

    page = v1.ListResponse()
    if request.with_total:
        page.total, everything = 0, Walk(store, namespace, request.filter)
        while not everything.done:
            page.total += len(await everything.next())
        walk.damaged |= everything.damaged
    if request.with_cwds:
        page.cwds.extend(await facets.cwds(store, namespace))
    if request.with_facets:
        page.facets.extend(await facets.sampled(store, namespace))
    while skip and not walk.done:
        skip -= len(await walk.next(skip))
    left, reported = request.limit or keys.TO_THE_END, 0
    while True:
        found = [] if walk.done else await walk.next(left)
        if not found and not walk.done:
            continue
        now = await store.read(lambda txn: txn.now)
        for _, row in found:
            threads.describe(row, now, page.threads.add())
        if not walk.done:
            page.resume_token = paging.make_token("o", asked, walk.place)
        page.damaged, reported = len(walk.damaged) - reported, len(walk.damaged)
        yield page
        left -= len(found)
        if walk.done or not left:
            return
        page = v1.ListResponse()
