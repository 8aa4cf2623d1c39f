"""Finds which turns have which of a question's words. This runs in the search worker."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from tantivy import DocAddress, Occur, Query, Searcher

from threadd.common.search import words
from threadd.common.search.query import Term
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import turns_of
from threadd.daemon.search.text.matching import Scope
from threadd.daemon.search.text.translation import (
    QueryBuilder,
    TierQuery,
    idf,
    in_families,
    narrowed,
    owned_by,
)

# Only the rarest clauses count. Each is one bit of a score, and tantivy's scores have 24.
_MOST_CLAUSES = 20
_MOST_HITS = 8192
# The best this many hits are looked up, or the second number for each passage if that is more.
_MENTIONS = 768
_MENTIONS_OF_A_PASSAGE = 8

# A document's clauses, as its score, and its address.
_Hit = tuple[float, DocAddress]


class Mention(NamedTuple):
    """A document that has some of the question's words."""

    owner: bytes
    seq: int
    place: int
    strength: float
    # Bit n is set if it matches the clause that `Evidence.counts[n]` counts.
    clauses: int


class Population(NamedTuple):
    """The documents among which words are counted. A word may be rare for all but one user."""

    # None stands for the whole namespace.
    families: Collection[int] | None
    # Their number, if the scopes hold them all.
    size: int | None


class Evidence(NamedTuple):
    # The size of the population, how many of it match each clause, and each clause's weight.
    total: int
    counts: list[int]
    weights: list[float]
    # The mentions in each scope, the best first.
    mentions: list[list[Mention]]


def gather(
    searcher: Searcher, asked: TierQuery, scopes: Sequence[Scope], among: Population, limit: int
) -> Evidence:
    builder = QueryBuilder(searcher, asked)
    frequencies = {
        clause: 1 if asked.is_confined else _frequency(searcher, clause)
        for clause in asked.query.clauses
    }
    rarest_last = sorted(filter(frequencies.get, frequencies), key=lambda it: -frequencies[it])
    clauses = [builder.any_of(clause) for clause in rarest_last[-_MOST_CLAUSES:]]
    # A document's score spells out its clauses, so one query finds them all, the rarest first.
    scored = [Query.const_score_query(query, 2**bit) for bit, query in enumerate(clauses)]
    any_clause = builder.in_namespace_and_role(
        Query.boolean_query([(Occur.Should, query) for query in scored])
    )
    owners = owned_by({owner for scope in scopes for owner in scope})
    if asked.is_confined:  # Another user's fork may hold more of the same segment.
        owners = _exactly(scopes)
    hits = searcher.search(narrowed(any_clause, owners), _MOST_HITS, count=False).hits

    if among.size is not None and len(hits) < _MOST_HITS:
        counts = _counts_in(hits, len(clauses))
        total = max([among.size, *counts])
    else:
        within = [] if among.families is None else [in_families(among.families)]
        within = [owners] if asked.is_confined else within
        counted = (narrowed(query, *within) for query in (Query.all_query(), *clauses))
        total, *counts = (_count(searcher, builder.in_namespace_and_role(q)) for q in counted)
    weights = [idf(count, total) for count in counts]

    @cache
    def weight(score: float) -> float:
        return sum(weights[bit] for bit in bits(int(score)))

    def search(query: Query, count: int) -> list[Mention]:
        return _mentions(searcher, searcher.search(query, count, count=False).hits)

    most = max(_MENTIONS, limit * _MENTIONS_OF_A_PASSAGE)
    hits.sort(key=lambda hit: -weight(hit[0]))
    mentions = matching.within_each(scopes, _mentions(searcher, hits[:most]))
    if len(hits) > most and sum(map(bool, mentions)) < limit:  # Long threads crowd out the rest.
        left = [at for at, some in enumerate(mentions) if not some]
        theirs = [scopes[at] for at in left]
        more = matching.best_in_each(search, any_clause, theirs, _MENTIONS_OF_A_PASSAGE)
        for at, some in zip(left, more, strict=True):
            mentions[at] = some
    return Evidence(total, counts, weights, mentions)


@lru_cache(maxsize=1024)
def bits(number: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(number.bit_length()) if number >> bit & 1)


def _exactly(scopes: Sequence[Scope]) -> Query:
    ranges = {(owner, *seqs) for scope in scopes for owner, seqs in scope.items()}
    return Query.boolean_query([(Occur.Should, turns_of(*each)) for each in ranges])


def _frequency(searcher: Searcher, clause: Sequence[Term]) -> int:
    """About how many documents of the whole index match. It is 0 only if none does."""
    return sum(
        bool(term.hash_start)
        + min(searcher.doc_freq("about" if term.about else "stems", words.stem(w)) for w in spelt)
        for term in clause
        for spelt in term.spellings
    )


def _counts_in(hits: list[_Hit], clauses: int) -> list[int]:
    counts = [0] * clauses
    for score, count in Counter(score for score, _ in hits).items():
        for bit in bits(int(score)):
            counts[bit] += count
    return counts


def _count(searcher: Searcher, query: Query) -> int:
    return int(searcher.search(query, 1).count)  # type: ignore[attr-defined]


def _mentions(searcher: Searcher, hits: list[_Hit]) -> list[Mention]:
    addresses = [address for _, address in hits]
    columns = (searcher.fast_field_values(field, addresses) for field in ("place", "strength"))
    rows = zip(hits, matching.located(searcher, addresses), *columns, strict=True)
    return [
        Mention(owner, seq, place, strength, int(score))
        for (score, _), (owner, seq), place, strength in rows
    ]
