"""List: the threads that pass a filter, in a sort order."""

from collections.abc import AsyncIterator, Iterator
from itertools import islice

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core import paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import filters
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Pair, Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow

# One page looks at this many threads. A term that has no more than these is sorted in memory.
_PAGE_THREADS = 512
_SORTS = {
    v1.Sort.SORT_UNSPECIFIED: keys.BY_UPDATED,
    v1.Sort.SORT_CREATED: keys.BY_CREATED,
    v1.Sort.SORT_MESSAGE_COUNT: keys.BY_MESSAGE_COUNT,
}

Placed = tuple[bytes, ThreadRow]


class Walk:
    """The threads that pass a filter, in order, each with its place in that order."""

    def __init__(
        self,
        namespace: str,
        wanted: v1.Filter,
        sort: bytes = keys.BY_CREATED,
        ascending: bool = True,
        place: bytes = b"",
    ) -> None:
        self._namespace, self._sort, self._ascending = namespace, sort, ascending
        self._passes = filters.compile_filter(wanted)
        self._terms = threads.terms(namespace, wanted)
        name = {keys.BY_CREATED: "created", keys.BY_UPDATED: "updated"}.get(sort)
        low, high = filters.time_range(wanted, name) if name else (None, None)
        self._low = b"" if low is None else keys.rank(low)
        self._high = None if high is None else keys.rank(high)
        self.done = False
        self.place = place

    def _page(self, txn: Reader, after: bytes, most: int) -> tuple[list[Placed], bytes | None]:
        """Up to `most` threads past `after`, and the place to go on from, if more may follow."""
        found: list[Placed] = []
        budget = paging.Budget(_PAGE_THREADS)
        for place, row in self._candidates(txn, after):
            if passes := self._passes(row.info):
                found.append((place, row))
            budget.spend(row.ByteSize() if passes else 0)
            if len(found) >= most or budget.is_spent:
                return found, place
        return found, None

    async def next(self, store: Store, most: int = _PAGE_THREADS) -> list[Placed]:
        """The next page of threads. It may be empty even though more follow."""
        found, place = await paging.read(store.engine, self._page, self.place, most)
        self.done, self.place = place is None, place or self.place
        return found

    def _candidates(self, txn: Reader, after: bytes) -> Iterator[Placed]:
        low, high = self._low, self._high
        if after and self._ascending:
            low = max(low, keys.after(after))
        elif after:
            high = min(high or after, after)
        index = keys.order(self._namespace, self._sort)
        if self._terms:
            sizes = {t: len(list(islice(txn.scan(t), _PAGE_THREADS + 1))) for t in self._terms}
            rarest = min(sizes, key=sizes.__getitem__)
            if self._sort == keys.BY_CREATED:
                index = rarest
            elif sizes[rarest] <= _PAGE_THREADS:
                return self._sorted(txn, rarest, low, high)
        return _rows(txn, txn.scan(index, low, high, reverse=not self._ascending))

    def _sorted(self, txn: Reader, term: bytes, low: bytes, high: bytes | None) -> Iterator[Placed]:
        places = (threads.place(row, self._sort) for _, row in _rows(txn, txn.scan(term)))
        left = [(p, b"") for p in places if low <= p and (high is None or p < high)]
        return _rows(txn, iter(sorted(left, reverse=not self._ascending)))


async def every(store: Store, namespace: str, wanted: v1.Filter) -> AsyncIterator[ThreadRow]:
    """Each thread that passes the filter, oldest first."""
    walk = Walk(namespace, wanted)
    while not walk.done:
        for _, row in await walk.next(store):
            yield row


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
    walk = Walk(namespace, request.filter, _SORTS[request.sort], request.ascending, place)

    page = v1.ListResponse()
    if request.with_total:
        page.total = 0
        async for _ in every(store, namespace, request.filter):
            page.total += 1
    if request.with_cwds:
        page.cwds.extend(sorted(await _cwds(store, namespace)))
    while skip and not walk.done:
        skip -= len(await walk.next(store, skip))
    left = request.limit or keys.TO_THE_END
    while True:
        found = [] if walk.done else await walk.next(store, left)
        if not found and not walk.done:
            continue
        now = await store.read(lambda txn: txn.now)
        for _, row in found:
            threads.describe(row, now, page.threads.add())
        if not walk.done:
            page.resume_token = paging.make_token("o", asked, walk.place)
        yield page
        left -= len(found)
        if walk.done or not left:
            return
        page = v1.ListResponse()


async def _cwds(store: Store, namespace: str) -> list[str]:
    def cwd_of(txn: Reader, rest: bytes, _: bytes) -> tuple[bytes, str]:
        return keys.leading_id(rest), threads.indexed(txn, rest).info.cwd

    terms = keys.term(namespace, keys.CWD)
    return [cwd async for cwd in paging.scan_groups(store.engine, terms, cwd_of)]


def _rows(txn: Reader, entries: Iterator[Pair]) -> Iterator[Placed]:
    places = (place for place, _ in entries)
    return paging.load_each(txn, lambda txn, place: (place, threads.indexed(txn, place)), places)
