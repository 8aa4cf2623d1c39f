"""The changes that the index has not yet committed.

A commit takes longer than most searches, so a search asks for one only if it could tell.
"""

from threadd.common.search import words
from threadd.common.search.query import Query, Term

# With more new text than this, a commit costs less than looking through it.
_MOST_CHARACTERS = 64 * 1024


class Pending:
    def __init__(self) -> None:
        self._terms: list[str] = []
        self._characters = 0
        self._has_removals = False

    def note_added(self, terms: str) -> None:
        self._characters += len(terms)
        if self._characters <= _MOST_CHARACTERS:
            self._terms.append(terms)

    def note_removed(self) -> None:
        self._has_removals = True

    def may_affect(self, query: Query) -> bool:
        """Whether a commit could change which documents match any term of the query."""
        if self._has_removals or self._characters > _MOST_CHARACTERS:
            return True
        added = set(" ".join(self._terms).split())
        return any(_may_match(term, added) for term in (*query.wanted, *query.excluded))


def _may_match(term: Term, added: set[str]) -> bool:
    """It is enough to look for each spelling's first word."""
    firsts = tuple(spelling[0] for spelling in term.spellings)
    if term.prefix:
        return any(word.startswith(firsts) for word in added)
    if (start := term.hash_start) and any(words.abbreviates(start, word) for word in added):
        return True
    if term.stemmed:
        return not set(map(words.stem, firsts)).isdisjoint(map(words.stem, added))
    return not added.isdisjoint(firsts)
