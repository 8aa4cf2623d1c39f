"""Parses the assistant's Markdown in a dialect that loses nothing.

Models write paths, globs and regular expressions outside code spans, and CommonMark would eat
their backslashes, underscores and stars. Here, whatever may be either syntax or text is text.
"""

import re
from collections import Counter

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

# Where stars may begin emphasis, and where they may end it: never in a word, path, glob or power.
_OPENER = re.compile(
    r"""
    (?<! [A-Za-z0-9\\)\]] ) \*\*
    | (?: (?<= [(\[] ) | (?<! [!-~] ) ) \* (?! [./] )    # after a bracket, a space or non-ASCII
    """,
    re.VERBOSE,
)
_CLOSER = re.compile(
    r"(?<! [/\\(] ) (?: \*\*+ (?! [A-Za-z0-9*] ) | \* (?! \.? [A-Za-z0-9*] ) )", re.VERBOSE
)
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_PIPE = re.compile(r"(?<!\\)\|")
# These begin no quotation: `>>> prompt`, `>= 3.11`, `>out.txt`.
_OPERATOR = re.compile(r">(?=\S)>*")
# Control codes stand for such signs, and for a code span's pipes, while text is cut into blocks.
_HIDDEN_PIPE, _HIDDEN_ANGLE = "\x01", "\x02"
_RESTORED = str.maketrans(_HIDDEN_PIPE + _HIDDEN_ANGLE, "|>")
_BLOCK_SYNTAX = re.compile(r"[\s#>|*_+=:`~.)\\-]")


def is_web_address(url: str) -> bool:
    """Whether a URL may become a link. A relative one would point into the viewer."""
    return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


def parse(text: str) -> list[Token] | None:
    """The tokens of a text that has no control codes, or None if they would lack some of it."""
    source = _CODE_SPAN.sub(lambda span: _PIPE.sub(_HIDDEN_PIPE, span[0]), text)
    source = _OPERATOR.sub(lambda signs: _HIDDEN_ANGLE * len(signs[0]), source)
    # A table drops the cells that its header lacks, and any block drops what is nested too deeply.
    for parser in _PARSERS:
        tokens = parser.parse(source)
        if _characters(text) <= _characters("".join(t.info + t.content for t in tokens)):
            return tokens
    return None


def _characters(text: str) -> Counter[str]:
    return Counter(_BLOCK_SYNTAX.sub("", text))


def _restore_hidden(state: StateCore) -> None:
    for token in state.tokens:
        token.content = token.content.translate(_RESTORED)
        token.info = token.info.translate(_RESTORED)


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark's rule, narrowed. Underscores never count, since `__init__` would be bold."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    opens, closes = (bool(rule.match(state.src, start)) for rule in (_OPENER, _CLOSER))
    for star in state.delimiters[known:]:
        star.open, star.close = star.open and opens, star.close and closes
        # Only equal markers are paired, so this keeps the `*` of one glob from the `**` of another.
        star.marker = ord("*" if star.length == 1 else "_")
    return True


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("gfm-like", {"html": False, "breaks": True})
        # With references, a footnote written as `[1]: …` would vanish.
        self.disable(["escape", "entity", "reference"])
        self.inline.ruler.at("emphasis", _emphasis)
        self.core.ruler.after("block", "restore_hidden", _restore_hidden)
        if self.linkify:
            self.linkify.set({"fuzzy_link": False})  # or `main.py` would become a link

    def validateLink(self, url: str) -> bool:
        return is_web_address(url)

    def normalizeLinkText(self, link: str) -> str:
        return link


_PARSERS = (_Parser(), _Parser().disable("table"))
OPTIONS = _PARSERS[0].options
