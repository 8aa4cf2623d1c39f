"""The query language. Any text is a valid query: what is not syntax is words."""

import re
from dataclasses import dataclass

from threadd.daemon.search.text import words

# A pasted log is known by its start, and these bound the work that one query can cause.
_MOST_CHARACTERS = 4096
_MOST_TERMS = 48
_LONGEST_PHRASE = 48

_TERM = re.compile(
    r"""
    (?P<minus> (?<!\S) - (?= [^\W\d_] | ["“] ) )?   # `--force` and `-1` exclude nothing
    (?: ["“„] (?P<quoted> [^"“”]* ) ["“”] (?P<star> \* )? | (?P<bare> [^\s"“”„]+ ) )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Term:
    """Words that stand next to each other."""

    # The folded words; and, if a name like `rampTable` is among them, the same in pieces.
    spellings: tuple[tuple[str, ...], ...]
    # Other forms of the word match too. Only for a lone word without quotes.
    stemmed: bool
    # The last word may go on.
    prefix: bool


@dataclass(frozen=True)
class Query:
    # Each clause must match, through any one of its terms.
    clauses: tuple[tuple[Term, ...], ...]
    excluded: tuple[Term, ...]
    # The other reading of a query like `rm -rf`: one phrase, with these flags, excluding nothing.
    verbatim: Term | None
    flags: tuple[str, ...]
    # Several terms as one phrase, the way a pasted line stands in the turn that it came from.
    typed: Term | None

    @property
    def wanted(self) -> list[Term]:
        return [term for clause in self.clauses for term in clause]


def parse(text: str) -> Query:
    if len(text) > _MOST_CHARACTERS:
        text = text[: text.rfind(" ", 0, _MOST_CHARACTERS) + 1 or _MOST_CHARACTERS]
    text = words.without_terminal_codes(text)
    found = [(match, term) for match in _TERM.finditer(text) if (term := _read(match))]
    del found[_MOST_TERMS:]

    clauses: list[list[Term]] = []
    excluded: list[Term] = []
    joining = False
    for at, (match, term) in enumerate(found):
        if match["minus"]:
            excluded.append(term)
        elif joining:
            clauses[-1].append(term)
            joining = False
        elif match[0] in ("OR", "AND") and _between_wanted(found, at):
            joining = match[0] == "OR"
        else:
            clauses.append([term])

    flags = tuple(words.flags(text)[:_MOST_TERMS]) if excluded else ()
    phrase = _term(text, exact=True, prefix=False)
    return Query(
        clauses=tuple(dict.fromkeys(map(tuple, clauses))),
        excluded=tuple(excluded),
        verbatim=phrase if flags else None,
        flags=flags,
        typed=phrase if len(clauses) > 1 else None,
    )


def _between_wanted(found: list[tuple[re.Match[str], Term]], at: int) -> bool:
    return 0 < at < len(found) - 1 and not (found[at - 1][0]["minus"] or found[at + 1][0]["minus"])


def _read(match: re.Match[str]) -> Term | None:
    if match["bare"]:
        return _term(match["bare"], exact=False, prefix=_starred(match["bare"]))
    quoted = match["quoted"]
    return _term(quoted, exact=True, prefix=bool(match["star"]) or _starred(quoted))


def _starred(text: str) -> bool:
    return text.endswith("*") and not text.startswith("**")  # `**bold**` is Markdown


def _term(text: str, *, exact: bool, prefix: bool) -> Term | None:
    written = words.split(text)[:_LONGEST_PHRASE]
    if not written:
        return None
    whole = tuple(map(words.fold, written))
    in_pieces = tuple(words.fold(piece) for word in written for piece in words.pieces(word))
    return Term(
        spellings=(whole,) if in_pieces == whole else (whole, in_pieces),
        stemmed=len(whole) == 1 and not (exact or prefix),
        prefix=prefix,
    )
