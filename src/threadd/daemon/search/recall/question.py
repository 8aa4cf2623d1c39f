"""Reads a question as a query with one clause for each word that bears on its subject."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from threadd.common.search import english, query, words
from threadd.common.search.query import Query, Term

_NAMES = ("Don", "Will")


def parse(question: str) -> Query:
    """Quotes, stars and OR mean nothing here. What a search would exclude is ignored."""
    typed = [found for text in query.wanted_texts(question) if (found := words.split(text))]
    clauses = [clause for at, written in enumerate(typed) for clause in _clauses(written, at == 0)]
    if not clauses:  # "Who are you?" has only stop words, so they must do.
        clauses = [_forms(word) for written in typed for word in written]
    distinct = tuple(dict.fromkeys(clauses))[: query.MOST_TERMS]
    return Query(clauses=distinct, excluded=(), verbatim=None, flags=(), typed=None)


def _clauses(written: list[str], is_first: bool) -> Iterator[tuple[Term, ...]]:
    """The clauses for words that were typed with no space between them."""
    # Only a capital within the sentence tells the month from the verb.
    is_verb = written == ["may"] or (is_first and written == ["May"])
    if is_verb or words.fold("".join(written)) in english.CONTRACTIONS:
        return
    for is_unspaced, group in groupby(written, words.is_unspaced):
        run = [word for word in group if words.fold(word) != words.BREAK]
        telling = [word for word in run if not _is_stop_word(word, is_first)]
        yield from map(_forms, telling)
        if is_unspaced:  # Most words of these scripts are two characters long.
            yield from (_phrase(pair) for pair in pairwise(run))
        elif len(telling) > 1:  # A path or an id counts for more than its pieces do.
            yield _phrase(tuple(run))


def _is_stop_word(written: str, is_first: bool) -> bool:
    # "US" and "IT" are names, and so is "Will" within a sentence.
    is_name = len(written) > 1 and (written.isupper() or (written in _NAMES and not is_first))
    return not is_name and words.fold(written) in english.STOP_WORDS


def _forms(written: str) -> tuple[Term, ...]:
    """The word in any of its forms, or as a turn's author or month."""
    forms = english.FORMS.get(words.fold(written), [written])
    terms = [query.term_of([form], exact=False, prefix=False) for form in forms]
    return *terms, replace(terms[0], spellings=((words.fold(written),),), about=True)


def _phrase(written: tuple[str, ...]) -> tuple[Term, ...]:
    return (query.term_of(written, exact=True, prefix=False),)
