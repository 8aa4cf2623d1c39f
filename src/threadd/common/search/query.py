"""The query language. Any text is a valid query: whatever is not syntax is searched as words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from threadd.common.errors import InvalidInput, quoted
from threadd.common.search import words
from threadd.common.search.english import CONTRACTIONS

# These limits bound the work of one query. The start of a pasted log is enough to find it.
_MOST_CHARACTERS = 4096
MOST_TERMS = 48
_LONGEST_PHRASE = 48
_ROLES = ("system", "user", "assistant", "tool", "event")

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
    # A contraction is spelt with and without its apostrophe.
    spellings: tuple[tuple[str, ...], ...]
    # Whether other forms of the word match too, which they do for one word without quotes.
    stemmed: bool
    # Whether the last word is a prefix, as in `deploy*`.
    prefix: bool
    # Whether the word is looked for in a turn's author and month, instead of its text.
    about: bool = False

    @property
    def hash_start(self) -> str:
        """The word, if it also finds the hashes that begin with it."""
        word = self.spellings[0][0]
        return word if self.stemmed and not self.about and words.may_abbreviate(word) else ""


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


def checked_role(role: str) -> str:
    if role and role not in _ROLES:
        raise InvalidInput(f"role is {quoted(role)}; give system, user, assistant or tool")
    return role


def trimmed(text: str) -> str:
    """The part of a query that counts."""
    if len(text) > _MOST_CHARACTERS:
        text = text[: text.rfind(" ", 0, _MOST_CHARACTERS) + 1 or _MOST_CHARACTERS]
    return words.without_terminal_codes(text)


def wanted_texts(text: str) -> list[str]:
    """The query's terms as they were typed, without its exclusions."""
    return [match[0] for match in _TERM.finditer(trimmed(text)) if not match["minus"]]


def parse(text: str) -> Query:
    text = trimmed(text)
    found = [(match, term) for match in _TERM.finditer(text) if (term := _read(match))]
    del found[MOST_TERMS:]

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

    flags = tuple(words.flags(text)[:MOST_TERMS]) if excluded else ()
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
    phrase = match["quoted"]
    return _term(phrase, exact=True, prefix=bool(match["star"]) or _starred(phrase))


def _starred(text: str) -> bool:
    return text.endswith("*") and not text.startswith("**")  # `**bold**` is Markdown


def _term(text: str, *, exact: bool, prefix: bool) -> Term | None:
    written = words.split(text)
    return term_of(written, exact=exact, prefix=prefix) if written else None


def term_of(written: Sequence[str], *, exact: bool, prefix: bool) -> Term:
    written = written[:_LONGEST_PHRASE]
    whole = tuple(map(words.fold, written))
    in_pieces = tuple(words.fold(piece) for word in written for piece in words.pieces(word))
    spellings = (whole, *(() if prefix else _contractions(whole)), in_pieces)
    return Term(
        spellings=tuple(dict.fromkeys(spellings)),
        stemmed=len(whole) == 1 and not (exact or prefix),
        prefix=prefix,
    )


def _contractions(spelling: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words with every contraction split at its apostrophe, and with every one joined."""
    split = tuple(part for word in spelling for part in CONTRACTIONS.get(word, (word,)))
    joined: list[str] = []
    for word in split:
        if joined and CONTRACTIONS.get(joined[-1] + word) == (joined[-1], word):
            joined[-1] += word
        else:
            joined.append(word)
    return split, tuple(joined)
