"""Finds and replaces texts in strings and in JSON, however they are escaped."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import quote, quote_plus

from threadd.common import jsontext
from threadd.common.errors import InvalidInput

MARKER = "[REDACTED]"

# A string, with its colon if it is a key; or a number.
_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*:\s*)?|-?\d[\d.eE+-]*', re.DOTALL)
# Under these keys, a format keeps its own words, and its own numbers.
_KIND_KEYS = frozenset(
    ("type", "role", "object", "status", "subtype", "media_type", "mime_type", "part_kind")
)
_COUNT_KEY = re.compile("(?i)tokens?|count|index|created|time|_at$|_ms$|duration|^(step|v)$")
_WORD = re.compile(r"[A-Za-z_$./-]+")
# A text shorter than this turns up by chance in ids and in base64, which are therefore left alone.
_CHANCE_CHARACTERS = 12
_MACHINE_MADE = re.compile(r"(?=.*[a-f])[0-9a-f:-]{16,}|(data:[^,]*,)?[A-Za-z0-9+/_=-]{64,}")
# An excerpt that ends in this much of a text has been cut off in it.
_CUT_CHARACTERS = 6
_PLAIN_RUN = re.compile(r"[A-Za-z0-9 ]+")
_ESCAPED_ASCII = re.compile(rb"\\u00[2-7]")


class Redactor:
    def __init__(self, texts: Iterable[str], whole: Collection[str] = ()) -> None:
        """`texts` are replaced wherever they occur, and `whole` only as an entire value."""
        spellings = {spelling for text in texts for spelling in _spellings(text)}
        # The longest comes first, since it may contain another.
        self._texts = sorted(spellings, key=len, reverse=True)
        self._whole = frozenset(whole)
        runs = (_PLAIN_RUN.findall(text) for text in (*self._texts, *whole))
        self._anchors = {max(each, key=len, default="").encode() for each in runs}

    def may_be_in(self, data: bytes) -> bool:
        """A quick test. If it is false, no text is in the UTF-8 data, escaped or not."""
        return any(each in data for each in self._anchors) or bool(_ESCAPED_ASCII.search(data))

    def is_in(self, data: bytes) -> bool:
        """Whether a text is in the data as plain UTF-8."""
        return any(text.encode() in data for text in self._texts)

    def text(self, value: str) -> str:
        """The string without the texts. If it is JSON, as a tool's arguments are, it stays so."""
        if value in self._whole:
            return MARKER
        if value.lstrip().startswith(("{", "[")) and is_json(value):
            value = self.json(value)
            # Only a text that spans several values can be left.
            texts = [text for text in self._texts if re.search('[",:]', text)]
        elif _MACHINE_MADE.fullmatch(value):
            texts = [text for text in self._texts if len(text) >= _CHANCE_CHARACTERS]
        else:
            texts = self._texts
        for text in texts:
            value = value.replace(text, MARKER)
        return value

    def excerpt(self, value: str) -> str:
        """As `text`, for a title or the like, which may have been cut off in the middle of one."""
        value = self.text(value)
        body = value.rstrip(".…")
        for text in self._texts:
            for found in re.finditer(re.escape(text[:_CUT_CHARACTERS]), body):
                is_cut = body != value or not found.start()
                if is_cut and text.startswith(body[found.start() :]):
                    return body[: found.start()] + MARKER + value[len(body) :]
        return value

    def json(self, document: str, *, kept: Collection[str] | None = None) -> str:
        """Valid JSON without the texts. A value that has none keeps its spelling.

        With `kept`, it is a message of some format: those values stay, as do the format's own.
        """
        key, value_at = "", 0

        def replace(token: re.Match[str]) -> str:
            nonlocal key, value_at
            literal, colon = token[1], token[2] or ""
            value = token[0] if literal is None else jsontext.loads_plain(literal, strict=False)
            under = key if token.start() == value_at else ""
            if colon:
                key, value_at = value, token.end()
            if kept is not None and (
                value in kept or is_structure(value, under, bool(colon), literal is None)
            ):
                return token[0]
            if (redacted := self.text(value)) == value:
                return token[0]
            return jsontext.dumps(redacted) + colon

        return _TOKEN.sub(replace, document)


def is_structure(value: str, key: str, is_key: bool = False, is_number: bool = False) -> bool:
    """Whether a format's reader depends on the value, which is under `key` or is itself one."""
    if is_number:
        return bool(_COUNT_KEY.search(key)) and len(value) <= len("1700000000000")
    return (is_key or key in _KIND_KEYS) and bool(_WORD.fullmatch(value))


def is_json(text: str) -> bool:
    try:
        jsontext.loads(text, "", len(text))
    except InvalidInput:
        return False
    return True


def _spellings(text: str) -> set[str]:
    """The text, and its escaped forms in prose: in quoted JSON, a Python repr, or a URL."""
    return {
        text,
        *(jsontext.dumps_plain(text, ensure_ascii=how)[1:-1] for how in (True, False)),
        repr(text)[1:-1],
        repr(f'"{text}')[2:-1],  # Within a string that has both kinds of quote.
        *(encode(text, safe="", errors="replace") for encode in (quote, quote_plus)),
    }
