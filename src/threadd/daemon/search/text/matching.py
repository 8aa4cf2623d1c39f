"""Runs queries against the index. This code runs in the worker, and knows nothing of threads.

`index.py` defines a document's *owner* and *family*.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from tantivy import DocAddress, Query, Searcher

from threadd.common.search.query import Query as Parsed
from threadd.daemon.search.text.index import OWNER_HALVES, Index, turns_of
from threadd.daemon.search.text.translation import (
    QueryBuilder,
    Tier,
    TierQuery,
    in_families,
    narrowed,
    owned_by,
)

_MOST_DOCUMENTS = 20_000  # One search fetches at most this many.
_MOST_FAMILIES = 50_000  # tantivy refuses an aggregation with more than 65,000 buckets.


# A set of documents, given as the first and last seq for each owner.
Scope = dict[bytes, tuple[int, int]]


class Match(NamedTuple):
    score: float
    owner: bytes
    seq: int


class Located(Protocol):
    @property
    def owner(self) -> bytes: ...
    @property
    def seq(self) -> int: ...


L = TypeVar("L", bound=Located)


def needs_commit(index: Index, query: Parsed) -> bool:
    return index.pending.may_affect(query)


def best_owners(
    index: Index,
    tier_query: TierQuery,
    count: int,
    without: Collection[bytes],
    families: Collection[int] | None,
) -> list[Match]:
    """The best document of each of the best owners: at least `count`, if there are that many."""
    builder = QueryBuilder(index.searcher, tier_query)
    query = builder.ranking()
    if families is not None:
        query = narrowed(query, in_families(families))
    best: dict[bytes, Match] = {}
    fetch = count * 8
    while len(best) < count:
        fetch = min(fetch, _MOST_DOCUMENTS)
        rest = query.and_must_not_match(owned_by([*without, *best]))
        matches = _search(index.searcher, rest, fetch)
        for match in matches:
            best.setdefault(match.owner, match)
        if len(matches) < fetch:
            break
        fetch *= 4
    return _past_ties(list(best.values()), count)


def _past_ties(ranked: list[Match], count: int) -> list[Match]:
    """Cut after the first fall in score from the `count`th on. A cut in a tie costs a round."""
    falls = (at for at in range(count - 1, len(ranked)) if ranked[at].score < ranked[at - 1].score)
    return ranked[: next(falls, count - 1) + 1]


def spread_families(index: Index, tier_query: TierQuery, among: Collection[int] | None) -> set[int]:
    """The families in which every clause matches somewhere."""
    searcher, builder = index.searcher, QueryBuilder(index.searcher, tier_query)
    families = None if among is None else set(among)
    for clause in sorted(tier_query.query.clauses, key=builder.document_frequency):
        query = builder.in_namespace_and_role(builder.any_of(clause))
        if families is not None:
            query = narrowed(query, in_families(families))
        families = set()
        while True:
            terms = {"field": "family", "size": _MOST_FAMILIES, "segment_size": _MOST_FAMILIES}
            rest = query.and_must_not_match(in_families(families))
            buckets = searcher.aggregate(rest, {"all": {"terms": terms}})["all"]["buckets"]
            families.update(int(bucket["key"]) for bucket in buckets)
            if len(buckets) < _MOST_FAMILIES:
                break
        if not families:
            break
    return families or set()


def satisfied(index: Index, tier_query: TierQuery, scopes: Sequence[Scope]) -> list[bool]:
    """For each scope, whether it holds every clause and nothing that is excluded."""
    builder = QueryBuilder(index.searcher, tier_query)
    checks = [(tier_query.query.excluded, False)] if tier_query.query.excluded else []
    if tier_query.tier is Tier.SPREAD:
        checks += ((clause, True) for clause in tier_query.query.clauses)
    left = dict(enumerate(scopes))
    for terms, wanted in checks:
        query = builder.in_namespace_and_role(builder.any_of(terms))
        found = best_in_each(partial(_search, index.searcher), query, list(left.values()), 1)
        left = {at: left[at] for at, hit in zip(left, found, strict=True) if bool(hit) == wanted}
    return [at in left for at in range(len(scopes))]


def best_matches(
    index: Index, tier_query: TierQuery, scopes: Sequence[Scope], count: int
) -> list[list[Match]]:
    """Each scope's best documents, best first: at least `count`, if it has that many."""
    builder = QueryBuilder(index.searcher, tier_query)
    ranking, search = builder.ranking(), partial(_search, index.searcher)
    best = best_in_each(search, ranking, scopes, count)
    if tier_query.tier is not Tier.SPREAD:
        return best
    # A document for each clause shows why the thread is a hit, so those go before the rest.
    reasons = [
        best_in_each(search, narrowed(ranking, builder.any_of(clause)), scopes, 1)
        for clause in tier_query.query.clauses
    ]
    return [
        _distinct([*sorted((match for one in own for match in one), reverse=True), *rest])
        for rest, *own in zip(best, *reasons, strict=True)
    ]


def _distinct(matches: list[Match]) -> list[Match]:
    return list({(match.owner, match.seq): match for match in matches}.values())


def within_each(scopes: Sequence[Scope], documents: Iterable[L]) -> list[list[L]]:
    """The documents in each scope, in their order. One that was indexed twice is given once."""
    scopes_of = _scopes_by_owner(scopes, range(len(scopes)))
    found: list[dict[int, L]] = [{} for _ in scopes]
    for document in documents:
        for at in scopes_of[document.owner]:
            first, last = scopes[at][document.owner]
            if first <= document.seq <= last:
                found[at].setdefault(document.seq, document)
    return [list(some.values()) for some in found]


def _scopes_by_owner(scopes: Sequence[Scope], places: Iterable[int]) -> dict[bytes, list[int]]:
    scopes_of: defaultdict[bytes, list[int]] = defaultdict(list)
    for at in places:
        for owner in scopes[at]:
            scopes_of[owner].append(at)
    return scopes_of


def best_in_each(
    search: Callable[[Query, int], list[L]], query: Query, scopes: Sequence[Scope], count: int
) -> list[list[L]]:
    """Search all the scopes with one query, and repeat it for those that got too few matches."""
    best: list[dict[tuple[bytes, int], L]] = [{} for _ in scopes]
    waiting = list(range(len(scopes)))
    # A range query is slow, so it is used only for owners that have matched outside their scope.
    out_of_range: set[bytes] = set()
    fetch = min(len(scopes) * count * 4, _MOST_DOCUMENTS)
    while waiting:
        scopes_of = _scopes_by_owner(scopes, waiting)
        ranges = {
            (o, *scopes[at][o]) for o in out_of_range & scopes_of.keys() for at in scopes_of[o]
        }
        inside = owned_by(scopes_of.keys() - out_of_range).or_should_match(
            *(turns_of(*seqs) for seqs in ranges)
        )
        matches = search(narrowed(query, inside), fetch)
        for match in matches:
            for at in scopes_of[match.owner]:
                first, last = scopes[at][match.owner]
                if not first <= match.seq <= last:
                    out_of_range.add(match.owner)
                elif len(best[at]) < count:
                    best[at].setdefault((match.owner, match.seq), match)
        if len(matches) < fetch:
            break
        waiting = [at for at in waiting if len(best[at]) < count]
        fetch = max(min(fetch * 2, _MOST_DOCUMENTS), fetch + count)
    return [list(matches.values()) for matches in best]


def _search(searcher: Searcher, query: Query, limit: int) -> list[Match]:
    hits = searcher.search(query, limit, count=False, weight_by_field="weight").hits
    found = located(searcher, [address for _, address in hits])
    return [Match(score, *where) for (score, _), where in zip(hits, found, strict=True)]


def located(searcher: Searcher, addresses: list[DocAddress]) -> list[tuple[bytes, int]]:
    """Each document's owner and seq."""
    columns = (searcher.fast_field_values(f, addresses) for f in ("owner_high", "owner_low", "seq"))
    return [(OWNER_HALVES.pack(high, low), seq) for high, low, seq in zip(*columns, strict=True)]
