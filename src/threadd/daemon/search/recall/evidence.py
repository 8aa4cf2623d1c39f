"""Finds which turns have which of a question's words. This runs in the search worker."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from tantivy import Occur, Query, Searcher

from threadd.daemon.search.text import matching
from threadd.daemon.search.text.matching import Scope
from threadd.daemon.search.text.translation import QueryBuilder, TierQuery, in_families, narrowed

# Only the rarest clauses count. Each is one bit of a score, and tantivy's scores have 24.
_MOST_CLAUSES = 20
# The threads share this many matching turns, but each gets at least the second number.
_TURNS = 4096
_TURNS_OF_A_THREAD = 32


class Mention(NamedTuple):
    """A document that has some of the question's words."""

    owner: bytes
    seq: int
    place: int
    strength: float
    # Bit n is set if it matches the clause that `Evidence.counts[n]` counts.
    clauses: int


class Evidence(NamedTuple):
    # How many documents were asked about, and how many of them match each clause.
    total: int
    counts: list[int]
    # The mentions in each scope, those of the rarest clauses first.
    mentions: list[list[Mention]]


def gather(
    searcher: Searcher, asked: TierQuery, scopes: Sequence[Scope], families: Collection[int] | None
) -> Evidence:
    """Words are counted within `families`, since a word may be rare for all but one user."""
    builder = QueryBuilder(searcher, asked)
    among = [] if families is None else [in_families(families)]

    def count(query: Query) -> int:
        found = searcher.search(builder.in_namespace_and_role(narrowed(query, *among)), 1)
        return int(found.count)  # type: ignore[attr-defined]

    counted = [(count(query), query) for query in map(builder.any_of, asked.query.clauses)]
    rarest_last = sorted((pair for pair in counted if pair[0]), key=lambda pair: -pair[0])
    kept = rarest_last[-_MOST_CLAUSES:]
    # A document's score spells out its clauses, so one query finds them all, the rarest first.
    bits = [Query.const_score_query(query, 2**bit) for bit, (_, query) in enumerate(kept)]
    any_clause = Query.boolean_query([(Occur.Should, query) for query in bits])
    mentions = matching.best_in_each(
        partial(_mentions, searcher),
        builder.in_namespace_and_role(any_clause),
        scopes,
        max(_TURNS // len(scopes), _TURNS_OF_A_THREAD),
    )
    return Evidence(count(Query.all_query()), [number for number, _ in kept], mentions)


def _mentions(searcher: Searcher, query: Query, limit: int) -> list[Mention]:
    hits = searcher.search(query, limit, count=False).hits
    addresses = [address for _, address in hits]
    columns = (searcher.fast_field_values(field, addresses) for field in ("place", "strength"))
    rows = zip(hits, matching.located(searcher, addresses), *columns, strict=True)
    return [
        Mention(owner, seq, place, strength, clauses=int(score))
        for (score, _), (owner, seq), place, strength in rows
    ]
