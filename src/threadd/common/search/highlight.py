"""Marks a query's matches in text, and cuts snippets around them."""

import re
from collections.abc import Iterator
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from threadd import v1
from threadd.common.search import words
from threadd.common.search.query import Query, Term

_SNIPPET = 200  # A snippet has about this many characters.
_LEAD = 60  # This many of them come before the match.
_SLACK = 20  # An edge may move this far, to fall between words.
_TERMS_TRIED = 4
_PLACES_TRIED = 2000

_SPACES = re.compile(r"\s+")


class _Row(NamedTuple):
    """Words that stand next to each other."""

    folded: list[str]
    spans: list[tuple[int, int]]


class _Match(NamedTuple):
    start: int
    end: int
    term: int


class _RoughFolding(dict[int, str]):
    """Folds each character to exactly one, so that places in the text stay the same."""

    def __missing__(self, code: int) -> str:
        folded = words.fold(chr(code))
        self[code] = folded if len(folded) == 1 and folded != words.BREAK else chr(code)
        return self[code]


class Highlighter:
    def __init__(self, query: Query) -> None:
        self._terms = terms = query.wanted + ([query.verbatim] if query.verbatim else [])
        self._typed = _hint(query.typed) if query.typed else None
        self._folding = _RoughFolding()
        # Long terms are the most specific, so snippets are looked for around them first.
        self._hints = sorted(
            ((number, _hint(term)) for number, term in enumerate(terms)),
            key=lambda hint: -len(hint[1].pattern),
        )

    def whole(self, text: str) -> list[v1.Piece]:
        return [v1.Piece(text=run, matched=hit) for run, hit in _runs(text, self._matches(text))]

    def snippet(self, text: str) -> list[v1.Piece]:
        """About a line of the text, from where the most terms match."""
        (start, end), matches = self._best_window(text)
        runs = [(_SPACES.sub(" ", run), hit) for run, hit in _runs(text[start:end], matches)]
        pieces = [v1.Piece(text=run, matched=hit) for run, hit in runs]
        if start > 0:
            pieces.insert(0, v1.Piece(text="…"))
        if end < len(text):
            pieces.append(v1.Piece(text="…"))
        return pieces

    def best_start(self, text: str) -> int | None:
        """Where the snippet would start, or None if nothing matches."""
        (start, _), matches = self._best_window(text)
        return start if matches else None

    def _best_window(self, text: str) -> tuple[tuple[int, int], list[_Match]]:
        best, matches = (0, edge(text, _SNIPPET)), list[_Match]()
        for window, found in islice(self._windows(text), _TERMS_TRIED):
            if _distinct_terms(found) > _distinct_terms(matches):
                best, matches = window, found
            if _distinct_terms(matches) == len(self._terms):
                break
        return best, matches

    def _windows(self, text: str) -> Iterator[tuple[tuple[int, int], list[_Match]]]:
        """A window around the query as it was typed, then around each term's first match."""
        rough = text.lower() if text.isascii() else text.translate(self._folding)
        anywhere = re.compile(r"\w")
        if self._typed:
            yield from islice(self._windows_at(self._typed, text, rough), 1)
        hinted = False
        for number, hint in self._hints:
            for window, found in self._windows_at(hint, text, rough):
                if any(match.term == number for match in found):
                    hinted = True
                    yield window, found
                    break
        if not hinted:  # A hint misses some matches, such as `ß` for `ss` or `dying` for `die`.
            yield from (place for place in self._windows_at(anywhere, text, rough) if place[1])

    def _windows_at(
        self, hint: re.Pattern[str], text: str, rough: str
    ) -> Iterator[tuple[tuple[int, int], list[_Match]]]:
        position = 0
        for _ in range(_PLACES_TRIED):
            if not (place := hint.search(rough, position)):
                return
            start = edge(text, min(place.start() - _LEAD, len(text) - _SNIPPET))
            end = edge(text, max(start + _SNIPPET, place.end() + _SLACK))
            yield (start, end), self._matches(text[start:end])
            position = end if end == len(text) else max(place.end(), end - _LEAD)

    def _matches(self, text: str) -> list[_Match]:
        located = list(words.locate(text))
        written = [word[0] for word in located]
        rows = [_Row(list(map(words.fold, written)), [word.span() for word in located])]
        if names := words.names(written):
            rows += (_pieces(word) for word in located if word[0] in names)
        return [
            _Match(start, end, number)
            for number, term in enumerate(self._terms)
            for spelling in term.spellings
            for row in rows
            for start, end in _occurrences(term, spelling, row)
        ]


def _hint(term: Term) -> re.Pattern[str]:
    """A fast pattern for where a term may be in roughly folded text. It has false positives."""
    first, *rest = max(reversed(term.spellings), key=len)
    if term.stemmed and not rest:
        stem = words.stem(first)
        first = stem.rstrip("ie") or stem  # `happi` is the stem of `happy`, and `hope` of `hoping`
    wanted = [re.escape(word) for word in (first, *rest) if word != words.BREAK]
    return re.compile(r"[\W_]{0,40}".join(wanted))


def _pieces(word: re.Match[str]) -> _Row:
    pieces = words.pieces(word[0])
    edges = accumulate(map(len, pieces), initial=word.start())
    return _Row(list(map(words.fold, pieces)), list(pairwise(edges)))


def _occurrences(term: Term, spelling: tuple[str, ...], row: _Row) -> Iterator[tuple[int, int]]:
    *leading, last = spelling
    stem = words.stem(last) if term.stemmed and not leading else None
    hash_start = term.hash_start
    for first, word in enumerate(row.folded[len(leading) :]):
        if not (
            word == last
            or (term.prefix and word.startswith(last))
            or (hash_start and words.abbreviates(hash_start, word))
            or (stem and word[0] == last[0] and words.stem(word) == stem)
        ):
            continue
        at = first + len(leading)
        if row.folded[first:at] == leading:
            yield row.spans[first][0], row.spans[at][1]


def _distinct_terms(matches: list[_Match]) -> int:
    return len({match.term for match in matches})


def edge(text: str, near: int) -> int:
    """A place to cut the text, at a space if one is close."""
    if near <= 0:
        return 0
    if near + _SLACK >= len(text):
        return len(text)
    space = _SPACES.search(text, near, near + _SLACK)
    return space.start() if space else near


def _runs(text: str, matches: list[_Match]) -> Iterator[tuple[str, bool]]:
    """Split the text into alternating matched and unmatched runs."""
    spans: list[list[int]] = []
    for start, end, _ in sorted(matches):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    position = 0
    for start, end in spans:
        if start > position:
            yield text[position:start], False
        yield text[start:end], True
        position = end
    if position < len(text):
        yield text[position:], False
