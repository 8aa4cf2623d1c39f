"""Translates a parsed query into tantivy's queries."""

import math
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from tantivy import Occur, Query, Searcher

from threadd.common.search import words
from threadd.common.search.query import Query as Parsed
from threadd.common.search.query import Term
from threadd.daemon.core.confinement import Confined
from threadd.daemon.search.text.index import MOST_BOOKMARKS, SCHEMA, labelled

_FEW_COMPLETIONS = 16  # A prefix with more completions is scored without term frequencies.
_MOST_PHRASE_ENDS = 16_000  # tantivy refuses a phrase whose prefix has more completions.
# A query with this many clauses may be a pasted line. A turn with that exact line is boosted, so
# that tool output outranks a user's turn that merely has the same words.
_PASTED_LINE_CLAUSES = 3
_PASTED_LINE_BOOST = 3.0


class Tier(IntEnum):
    """How a thread matches. A higher tier always ranks first."""

    ANY = -1  # Some clause matches. Only Recall asks for this.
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
    def is_confined(self) -> bool:
        """If so, no score may depend on the whole index: it would tell which words others use."""
        return isinstance(self.namespace, Confined)

    @property
    def needs_whole_thread(self) -> bool:
        """Whether one matching document is not enough, so `satisfied` must check."""
        return self.tier is Tier.SPREAD or (
            self.tier is Tier.TOGETHER and bool(self.query.excluded)
        )


def owned_by(owners: Iterable[bytes]) -> Query:
    return Query.term_set_query(SCHEMA, "owner", [owner.hex() for owner in owners])


def in_families(families: Iterable[int]) -> Query:
    return Query.term_set_query(SCHEMA, "family", list(families))


def narrowed(query: Query, *conditions: Query) -> Query:
    """Restrict the query to documents that meet the conditions, without changing their scores."""
    unscored = (Query.const_score_query(condition, 0.0) for condition in conditions)
    return Query.boolean_query([(Occur.Must, part) for part in (query, *unscored)])


def summed(occur: Occur, queries: Sequence[Query]) -> Query:
    """Join the queries in pairs, so that a document's score is the same in every search.

    tantivy adds the scores of a longer list in no fixed order, and the order changes the rounding.
    """
    if len(queries) <= 1:
        return queries[0] if queries else Query.empty_query()
    half = len(queries) // 2
    halves = summed(occur, queries[:half]), summed(occur, queries[half:])
    return Query.boolean_query([(occur, query) for query in halves])


def idf(count: int, total: int) -> float:
    """BM25's weight for a term that is in `count` of `total` documents."""
    return math.log(1 + (max(total - count, 1) + 0.5) / (count + 0.5))


class QueryBuilder:
    """Translates a `TierQuery` into tantivy's queries."""

    def __init__(self, searcher: Searcher, tier_query: TierQuery) -> None:
        self._searcher = searcher
        self._tier_query = tier_query

    def ranking(self) -> Query:
        """The documents that can make a thread a hit in this tier."""
        query, tier = self._tier_query.query, self._tier_query.tier
        if tier is Tier.VERBATIM and query.verbatim:
            flags = (self._phrase([flag]) for flag in query.flags)
            phrase = self._private(self.any_of([query.verbatim]))
            return self.in_namespace_and_role(narrowed(phrase, *flags))
        occur = Occur.Should if tier <= Tier.SPREAD else Occur.Must
        clauses = [self._private(self.any_of(clause)) for clause in query.clauses]
        parts = [(Occur.Must, summed(occur, clauses))]
        if tier is Tier.TOGETHER and query.typed and len(query.clauses) >= _PASTED_LINE_CLAUSES:
            line = self._private(self._phrase(query.typed.spellings[0]))
            parts.append((Occur.Should, Query.boost_query(line, _PASTED_LINE_BOOST)))
        if query.excluded:
            parts.append((Occur.MustNot, self.any_of(query.excluded)))
        return self.in_namespace_and_role(Query.boolean_query(parts))

    def _private(self, query: Query) -> Query:
        return Query.const_score_query(query, 1.0) if self._tier_query.is_confined else query

    def in_namespace_and_role(self, query: Query) -> Query:
        labels = {"namespace": self._tier_query.namespace, "role": self._tier_query.role}
        if self._is_only_namespace:  # The namespace test is a third of a common word's cost.
            del labels["namespace"]
        return narrowed(query, *(labelled(name, value) for name, value in labels.items() if value))

    @cached_property
    def _is_only_namespace(self) -> bool:
        searcher, namespace = self._searcher, self._tier_query.namespace
        # Count first, since listing many namespaces is slow. A bookmark has no namespace.
        has_all = searcher.doc_freq("namespace", namespace) >= searcher.num_docs - MOST_BOOKMARKS
        names = [name for name, _ in searcher.terms_with_prefix("namespace", "")] if has_all else []
        return names == [namespace]

    def any_of(self, terms: Sequence[Term]) -> Query:
        queries = [self._spelled(term, spelling) for term in terms for spelling in term.spellings]
        queries += (self._hashes(term.hash_start) for term in terms if term.hash_start)
        return summed(Occur.Should, queries)

    def document_frequency(self, terms: Sequence[Term]) -> int:
        """About how many documents hold any of the terms."""
        frequency = self._searcher.doc_freq
        return sum(min(frequency("words", word) for word in term.spellings[0]) for term in terms)

    def _spelled(self, term: Term, spelling: tuple[str, ...]) -> Query:
        *leading, last = spelling
        if term.about:
            return Query.term_query(SCHEMA, "about", words.stem(last), "basic")
        if term.prefix:
            return self._completed_phrase(leading, last) if leading else self._completed(last)
        if term.stemmed and not leading:
            return Query.term_query(SCHEMA, "stems", words.stem(last), "freq")
        return self._phrase(spelling)

    def _phrase(self, spelling: Sequence[str]) -> Query:
        if len(spelling) == 1:
            return Query.term_query(SCHEMA, "words", spelling[0], "freq")
        return Query.phrase_query(SCHEMA, "words", list(spelling))

    def _hashes(self, start: str) -> Query:
        """The longer words that `words.abbreviates` accepts."""
        rest = "[0-9]*[a-f][0-9a-f]*" if start.isdecimal() else "[0-9a-f]+"
        return Query.const_score_query(
            Query.regex_query(SCHEMA, "words", start + rest), self._idf(1)
        )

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
        weight = self._idf(found[0][1])
        if len(found) > _FEW_COMPLETIONS:
            completions = Query.regex_query(SCHEMA, "words", _literal(prefix) + ".*")
            return Query.const_score_query(completions, weight)
        return Query.disjunction_max_query(
            [
                Query.boost_query(self._phrase([word]), weight / self._idf(count))
                for word, count in found
            ]
        )

    def _idf(self, count: int) -> float:
        return idf(count, self._searcher.num_docs)


def _literal(word: str) -> str:
    return re.sub(r"\W", lambda sign: rf"\x{{{ord(sign[0]):x}}}", word)
