"""The query language. Any text is a valid query: whatever is not syntax is searched as words."""

import re
from dataclasses import dataclass

from threadd.daemon.search.text import words

# These limits bound the work of one query. The start of a pasted log is enough to find it.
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

    # The folded words. If one is a name like `rampTable`, a second spelling has it in pieces.
    spellings: tuple[tuple[str, ...], ...]
    # Whether other forms of the word match too, which they do for one word without quotes.
    stemmed: bool
    # Whether the last word is a prefix, as in `deploy*`.
    prefix: bool


@dataclass(frozen=True)
class Query:
    # Each clause must match, through any one of its terms.
    clauses: tuple[tuple[Term, ...], ...]
    excluded: tuple[Term, ...]
    # In a query like `rm -rf`, the dash may start a flag instead of excluding a word. For that
    # reading, `verbatim` is the whole query as one phrase, and `flags` must match too.
    verbatim: Term | None
    flags: tuple[str, ...]
    # A query of several clauses as one phrase, which finds the turn that a line was pasted from.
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
