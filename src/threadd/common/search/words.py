"""How text becomes words. Indexing, queries and highlights all go through here."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, filterfalse, islice
from string import ascii_lowercase, ascii_uppercase, digits

import tantivy

# This term is put between words that must not match as a phrase.
BREAK = "|"

_LONGEST_WORD = 64  # A SHA-256 in hex just fits. A longer run is cut into several words.
_MOST_PIECES = 8  # A word with more pieces is an id or base64, not a name.
_CHUNK = 1 << 18  # Text is split this many characters at a time, to bound memory.

# Scripts written without spaces, and emoji. Each character is a word, and a run is a phrase.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
    "\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9d"  # kana
    "\u3131-\u318e\uac00-\ud7a3"  # Hangul
    "\u2600-\u27bf\U0001f300-\U0001faff"
)
_VOICING = "\u3099\u309a\uff9e\uff9f"
_JAMO = "\u1100-\u11ff"
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # \w leaves out the vowel signs of Indic scripts.
_LETTER = rf"[^\W_{_UNSPACED}{_JAMO}]"
_SHARP = r"(?:(?<=\b[CcFf])(?:\+\+|#))?"  # C++, C#, F#

_ASCII_WORD = re.compile(rf"[A-Za-z0-9]{{1,{_LONGEST_WORD}}}{_SHARP}")
_WORD = re.compile(
    rf"{_LETTER}(?:{_LETTER}|[{_ACCENTS}{_INDIC}]){{0,{_LONGEST_WORD - 1}}}{_SHARP}"
    rf"|[{_UNSPACED}][{_VOICING}]?"
    r"|[\u1100-\u115f][\u1160-\u11ff]{1,2}"  # a Hangul syllable, decomposed
    rf"|(?<=[{_UNSPACED}])[，。、；：！？](?=[{_UNSPACED}])"  # folds to BREAK
)
_SHARP_NAME = re.compile(r"[CcFf](?:\+\+|#)")
_ONLY_WORDS = "".join(c if c.isalnum() else " " for c in map(chr, range(128)))
_LOWERED_WORDS = _ONLY_WORDS.lower().encode().ljust(256)
# Replaces each character by its kind, so that a shape of word can be found as a substring.
_KINDS = bytes.maketrans(
    (ascii_lowercase + ascii_uppercase + digits).encode(), b"a" * 26 + b"A" * 26 + b"0" * 10
)
_RUNS = re.sub(rb"\S", b"w", _LOWERED_WORDS)
_FLAG = re.compile(r'-(?<!\S-)(?:[^\W\d_][^\W_]{0,30}|["“])')
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ACCENT = re.compile(rf"[{_ACCENTS}\s]")
_SHORT_HASH = re.compile(r"[0-9a-f]{7,63}")  # Git abbreviates to seven digits or more.
_HASH = re.compile(r"[0-9]*[a-f][0-9a-f]*")
_UNSPACED_WORD = re.compile(rf"[{_UNSPACED}{_JAMO}]")
_SPACE = re.compile(r"\s")
# Letters that Unicode does not decompose, but people type without their stroke or ligature.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)


def analyzer(*, stemmed: bool) -> tantivy.TextAnalyzer:
    """The analyzer for the output of `indexed`, which is already split and folded."""
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
    return (builder.filter(tantivy.Filter.stemmer("english")) if stemmed else builder).build()


_STEMMER = analyzer(stemmed=True)


@lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    return _STEMMER.analyze(word)[0]


@lru_cache(maxsize=1 << 14)
def fold(written: str) -> str:
    """A word without its case, accents and width."""
    if written.isascii():
        return written.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", written)).casefold()
    if not bare or written in "，。、；：！？":
        return BREAK
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))


@lru_cache(maxsize=1 << 14)
def pieces(written: str) -> tuple[str, ...]:
    """Split `parseHTTPReply` into `parse`, `HTTP` and `Reply`. Most words are one piece."""
    capitals = compress(range(1, len(written)), map(str.isupper, written[1:]))
    starts = (at for at in capitals if _starts_piece(written[at - 1], written[at + 1 :]))
    cuts = list(islice(starts, _MOST_PIECES))
    if len(cuts) >= _MOST_PIECES:
        return (written,)
    return tuple(written[a:b] for a, b in zip([0, *cuts], [*cuts, len(written)], strict=True))


def _starts_piece(before: str, after: str) -> bool:
    follows_acronym = after[:1].islower() and after != "s"  # `URLs` is one piece
    return before.islower() or follows_acronym


def split(text: str) -> list[str]:
    """The words of a text, as written."""
    if text.isascii():
        return _split_ascii(text)
    # Most lines are often ASCII even so, and those can take the fast path.
    lines = text.split("\n")
    return [w for line in lines for w in (_split_ascii if line.isascii() else _WORD.findall)(line)]


def _split_ascii(text: str) -> list[str]:
    """Split as `_ASCII_WORD` does, but several times faster if no word is long or like `C++`."""
    return text.translate(_ONLY_WORDS).split() if _is_plain(text) else _ASCII_WORD.findall(text)


def _is_plain(text: str) -> bool:
    """Whether the words are simply the runs of ASCII letters and digits."""
    return (
        text.isascii()
        and b"w" * (_LONGEST_WORD + 1) not in text.encode().translate(_RUNS)
        and not (("#" in text or "++" in text) and _SHARP_NAME.search(text))
    )


def locate(text: str) -> Iterator[re.Match[str]]:
    """The words of a text, with their places."""
    return (_ASCII_WORD if text.isascii() else _WORD).finditer(text)


def flags(text: str) -> list[str]:
    """The words that look like a command's options, such as `-rf`, with their dash."""
    return [flag.lower() for flag in _FLAG.findall(text)]


def may_abbreviate(word: str) -> bool:
    """Whether a folded word could be the start of a hash."""
    return _SHORT_HASH.fullmatch(word) is not None


def abbreviates(start: str, word: str) -> bool:
    """Whether `word` is a hash with this start. A longer number is no hash, but another number."""
    return word.startswith(start) and _HASH.fullmatch(word) is not None


def is_unspaced(word: str) -> bool:
    """Whether the word is one character of a script that is written without spaces."""
    return _UNSPACED_WORD.match(word) is not None


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def indexed(text: str) -> str:
    """The terms to index, between spaces: the words, then the pieces of names, then the flags.

    The pieces come separately so that both "github actions" and "git hub" match `GitHub Actions`.
    """
    terms = []
    found: set[str] = set()
    for chunk in _chunks(text):
        if _is_plain(chunk):
            terms.append(chunk.encode().translate(_LOWERED_WORDS).decode())
            if _may_have_names(chunk):
                found |= names(split(chunk))
        else:
            written = split(chunk)
            joined = " ".join(written)
            terms.append(joined.lower() if joined.isascii() else " ".join(map(fold, written)))
            found |= names(written)
    terms += (" ".join((BREAK, *map(fold, pieces(name)))) for name in found)
    terms += set(flags(text))
    return " ".join(terms).strip()


def _may_have_names(ascii_text: str) -> bool:
    kinds = ascii_text.encode().translate(_KINDS)
    return b"aA" in kinds or b"AAa" in kinds or b"0Aa" in kinds


def names(written: list[str]) -> set[str]:
    """The words that have several pieces."""
    cased = set(filterfalse(str.isdigit, filterfalse(str.islower, written)))
    return {word for word in cased if not word.isupper() and len(pieces(word)) > 1}


def _chunks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + _CHUNK, start + 2 * _CHUNK)
        end = space.end() if space else start + 2 * _CHUNK
        yield text[start:end]
        start = end
