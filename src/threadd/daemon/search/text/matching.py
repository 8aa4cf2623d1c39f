"""Runs queries against the index. This code runs in the worker, and knows nothing of threads.

`index.py` defines a document's *owner* and *family*.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from tantivy import Occur, Query, Searcher

from threadd.daemon.search.text import words
from threadd.daemon.search.text.index import (
    MOST_BOOKMARKS,
    OWNER_HALVES,
    SCHEMA,
    Index,
    labelled,
    turns_of,
)
from threadd.daemon.search.text.query import Query as Parsed
from threadd.daemon.search.text.query import Term

_MOST_DOCUMENTS = 20_000  # One search fetches at most this many.
_MOST_FAMILIES = 50_000  # tantivy refuses an aggregation with more than 65,000 buckets.
_FEW_COMPLETIONS = 16  # A prefix with more completions is scored without term frequencies.
_MOST_PHRASE_ENDS = 16_000  # tantivy refuses a phrase whose prefix has more completions.
# A query with this many clauses may be a pasted line. A turn with that exact line is boosted, so
# that tool output outranks a user's turn that merely has the same words.
_PASTED_LINE_CLAUSES = 3
_PASTED_LINE_BOOST = 3.0


class Tier(IntEnum):
    """How a thread matches. A higher tier always ranks first."""

    SPREAD = 0  # Every clause matches somewhere in the thread.
    TOGETHER = 1  # Every clause matches in one turn, title or summary.
    VERBATIM = 2  # The whole query matches as a phrase: see `Query.verbatim`.


def tiers(query: Parsed) -> list[Tier]:
    """The ways in which a thread can match the query, best first."""
    possible = {
        Tier.VERBATIM: query.verbatim is not None,
        Tier.TOGETHER: len(query.clauses) > 0,
        Tier.SPREAD: len(query.clauses) > 1,
    }
    return [tier for tier in possible if possible[tier]]


class TierQuery(NamedTuple):
    """A search's query, restricted to one tier."""

    namespace: str
    role: str
    query: Parsed
    tier: Tier

    @property
    def needs_whole_thread(self) -> bool:
        """Whether one matching document is not enough, so `satisfied` must check."""
        return self.tier is Tier.SPREAD or (
            self.tier is Tier.TOGETHER and bool(self.query.excluded)
        )


# A set of documents, given as the first and last seq for each owner.
Scope = dict[bytes, tuple[int, int]]


class Match(NamedTuple):
    score: float
    owner: bytes
    seq: int


def needs_commit(index: Index, query: Parsed) -> bool:
    return index.pending.may_affect(query)


def best_owners(
    index: Index,
    tier_query: TierQuery,
    count: int,
    without: Collection[bytes],
    families: Collection[int] | None,
) -> list[Match]:
    """The best document of each of the `count` best owners."""
    builder = _QueryBuilder(index.searcher, tier_query)
    query = builder.ranking()
    if families is not None:
        query = _narrowed(query, _in_families(families))
    best: dict[bytes, Match] = {}
    fetch = count * 8
    while len(best) < count:
        fetch = min(fetch, _MOST_DOCUMENTS)
        rest = query.and_must_not_match(_owned_by([*without, *best]))
        matches = _search(index.searcher, rest, fetch)
        for match in matches:
            best.setdefault(match.owner, match)
        if len(matches) < fetch:
            break
        fetch *= 4
    return list(best.values())[:count]


def spread_families(index: Index, tier_query: TierQuery, among: Collection[int] | None) -> set[int]:
    """The families in which every clause matches somewhere."""
    searcher, builder = index.searcher, _QueryBuilder(index.searcher, tier_query)
    families = None if among is None else set(among)
    for clause in sorted(tier_query.query.clauses, key=builder.document_frequency):
        query = builder.in_namespace_and_role(builder.any_of(clause))
        if families is not None:
            query = _narrowed(query, _in_families(families))
        families = set()
        while True:
            terms = {"field": "family", "size": _MOST_FAMILIES, "segment_size": _MOST_FAMILIES}
            rest = query.and_must_not_match(_in_families(families))
            buckets = searcher.aggregate(rest, {"all": {"terms": terms}})["all"]["buckets"]
            families.update(int(bucket["key"]) for bucket in buckets)
            if len(buckets) < _MOST_FAMILIES:
                break
        if not families:
            break
    return families or set()


def satisfied(index: Index, tier_query: TierQuery, scopes: Sequence[Scope]) -> list[bool]:
    """For each scope, whether it holds every clause and nothing that is excluded."""
    builder = _QueryBuilder(index.searcher, tier_query)
    checks = [(tier_query.query.excluded, False)] if tier_query.query.excluded else []
    if tier_query.tier is Tier.SPREAD:
        checks += ((clause, True) for clause in tier_query.query.clauses)
    left = dict(enumerate(scopes))
    for terms, wanted in checks:
        query = builder.in_namespace_and_role(builder.any_of(terms))
        found = _best_in_each(index.searcher, query, list(left.values()), 1)
        left = {at: left[at] for at, hit in zip(left, found, strict=True) if bool(hit) == wanted}
    return [at in left for at in range(len(scopes))]


def best_matches(
    index: Index, tier_query: TierQuery, scopes: Sequence[Scope], count: int
) -> list[list[Match]]:
    """Each scope's best documents, best first: at least `count`, if it has that many."""
    builder = _QueryBuilder(index.searcher, tier_query)
    ranking = builder.ranking()
    best = _best_in_each(index.searcher, ranking, scopes, count)
    if tier_query.tier is not Tier.SPREAD:
        return best
    # A document for each clause shows why the thread is a hit, so those go before the rest.
    reasons = [
        _best_in_each(index.searcher, _narrowed(ranking, builder.any_of(clause)), scopes, 1)
        for clause in tier_query.query.clauses
    ]
    return [
        _distinct([*sorted((match for one in own for match in one), reverse=True), *rest])
        for rest, *own in zip(best, *reasons, strict=True)
    ]


def _distinct(matches: list[Match]) -> list[Match]:
    return list({(match.owner, match.seq): match for match in matches}.values())


def _best_in_each(
    searcher: Searcher, query: Query, scopes: Sequence[Scope], count: int
) -> list[list[Match]]:
    """Search all the scopes with one query, and repeat it for those that got too few matches."""
    best: list[dict[tuple[bytes, int], Match]] = [{} for _ in scopes]
    waiting = list(range(len(scopes)))
    # A range query is slow, so it is used only for owners that have matched outside their scope.
    out_of_range: set[bytes] = set()
    fetch = min(len(scopes) * count * 4, _MOST_DOCUMENTS)
    while waiting:
        scopes_of: defaultdict[bytes, list[int]] = defaultdict(list)
        for at in waiting:
            for owner in scopes[at]:
                scopes_of[owner].append(at)
        ranges = {
            (o, *scopes[at][o]) for o in out_of_range & scopes_of.keys() for at in scopes_of[o]
        }
        inside = _owned_by(scopes_of.keys() - out_of_range).or_should_match(
            *(turns_of(*seqs) for seqs in ranges)
        )
        matches = _search(searcher, _narrowed(query, inside), fetch)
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
    addresses = [address for _, address in hits]
    columns = (searcher.fast_field_values(f, addresses) for f in ("owner_high", "owner_low", "seq"))
    return [
        Match(score, OWNER_HALVES.pack(high, low), seq)
        for (score, _), high, low, seq in zip(hits, *columns, strict=True)
    ]


def _owned_by(owners: Iterable[bytes]) -> Query:
    return Query.term_set_query(SCHEMA, "owner", [owner.hex() for owner in owners])


def _in_families(families: Iterable[int]) -> Query:
    return Query.term_set_query(SCHEMA, "family", list(families))


def _narrowed(query: Query, *conditions: Query) -> Query:
    """Restrict the query to documents that meet the conditions, without changing their scores."""
    unscored = (Query.const_score_query(condition, 0.0) for condition in conditions)
    return Query.boolean_query([(Occur.Must, part) for part in (query, *unscored)])


class _QueryBuilder:
    """Translates a `TierQuery` into tantivy's queries."""

    def __init__(self, searcher: Searcher, tier_query: TierQuery) -> None:
        self._searcher = searcher
        self._tier_query = tier_query

    def ranking(self) -> Query:
        """The documents that can make a thread a hit in this tier."""
        query, tier = self._tier_query.query, self._tier_query.tier
        if tier is Tier.VERBATIM and query.verbatim:
            flags = (self._phrase([flag]) for flag in query.flags)
            return self.in_namespace_and_role(_narrowed(self.any_of([query.verbatim]), *flags))
        occur = Occur.Should if tier is Tier.SPREAD else Occur.Must
        parts = [(occur, self.any_of(clause)) for clause in query.clauses]
        if tier is Tier.TOGETHER and query.typed and len(query.clauses) >= _PASTED_LINE_CLAUSES:
            line = self._phrase(query.typed.spellings[0])
            parts.append((Occur.Should, Query.boost_query(line, _PASTED_LINE_BOOST)))
        if query.excluded:
            parts.append((Occur.MustNot, self.any_of(query.excluded)))
        return self.in_namespace_and_role(Query.boolean_query(parts))

    def in_namespace_and_role(self, query: Query) -> Query:
        labels = {"namespace": self._tier_query.namespace, "role": self._tier_query.role}
        if self._is_only_namespace:  # The namespace test is a third of a common word's cost.
            del labels["namespace"]
        return _narrowed(query, *(labelled(name, value) for name, value in labels.items() if value))

    @cached_property
    def _is_only_namespace(self) -> bool:
        searcher, namespace = self._searcher, self._tier_query.namespace
        # Count first, since listing many namespaces is slow. A bookmark has no namespace.
        has_all = searcher.doc_freq("namespace", namespace) >= searcher.num_docs - MOST_BOOKMARKS
        names = [name for name, _ in searcher.terms_with_prefix("namespace", "")] if has_all else []
        return names == [namespace]

    def any_of(self, terms: Sequence[Term]) -> Query:
        queries = [self._spelled(term, spelling) for term in terms for spelling in term.spellings]
        if len(queries) == 1:
            return queries[0]
        return Query.boolean_query([(Occur.Should, query) for query in queries])

    def document_frequency(self, terms: Sequence[Term]) -> int:
        """About how many documents hold any of the terms."""
        frequency = self._searcher.doc_freq
        return sum(min(frequency("words", word) for word in term.spellings[0]) for term in terms)

    def _spelled(self, term: Term, spelling: tuple[str, ...]) -> Query:
        *leading, last = spelling
        if term.prefix:
            return self._completed_phrase(leading, last) if leading else self._completed(last)
        if term.stemmed and not leading:
            return Query.term_query(SCHEMA, "stems", words.stem(last), "freq")
        return self._phrase(spelling)

    def _phrase(self, spelling: Sequence[str]) -> Query:
        if len(spelling) == 1:
            return Query.term_query(SCHEMA, "words", spelling[0], "freq")
        return Query.phrase_query(SCHEMA, "words", list(spelling))

    def _completed_phrase(self, leading: list[str], prefix: str) -> Query:
        found = [word for word, _ in self._searcher.terms_with_prefix("words", prefix)]
        if len(found) <= _FEW_COMPLETIONS:
            return Query.disjunction_max_query([self._phrase([*leading, word]) for word in found])
        if len(found) <= _MOST_PHRASE_ENDS:
            patterns = [*map(_literal, leading), _literal(prefix) + ".*"]
            return Query.regex_phrase_query(SCHEMA, "words", list(patterns))
        longer = {word[: len(prefix) + 1] for word in found} - {prefix}
        parts = [self._completed_phrase(leading, start) for start in longer]
        return Query.disjunction_max_query([self._phrase([*leading, prefix]), *parts])

    def _completed(self, prefix: str) -> Query:
        found = self._searcher.terms_with_prefix("words", prefix, limit=_FEW_COMPLETIONS + 1)
        if not found:
            return Query.empty_query()
        # All completions count as one word, or the rarest, often a typo, would rank first.
        idf = self._idf(found[0][1])
        if len(found) > _FEW_COMPLETIONS:
            completions = Query.regex_query(SCHEMA, "words", _literal(prefix) + ".*")
            return Query.const_score_query(completions, idf)
        return Query.disjunction_max_query(
            [
                Query.boost_query(self._phrase([word]), idf / self._idf(count))
                for word, count in found
            ]
        )

    def _idf(self, count: int) -> float:
        """BM25's weight for a term in `count` documents."""
        return math.log(1 + (max(self._searcher.num_docs - count, 1) + 0.5) / (count + 0.5))


def _literal(word: str) -> str:
    return re.sub(r"\W", lambda sign: rf"\x{{{ord(sign[0]):x}}}", word)
