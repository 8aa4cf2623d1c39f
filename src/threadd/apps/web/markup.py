"""Renders stored text as HTML. This is the only source of Markup, and it escapes stored HTML."""

import html
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import pygments
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from threadd.apps.web import markdown
from threadd.common.search.highlight import Highlighter

# Longer text is shown plain, because formatting it would be slow.
LONGEST_MARKDOWN = 200_000
LONGEST_HIGHLIGHTED = 20_000

_COLOUR_CODE = re.compile("\x1b\\[[0-9;:]*m")
# A browser would drop or hide control codes, so each gets its symbol from Unicode.
_SYMBOLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"} | {0x7F: 0x2421}
_ADDRESS = re.compile(r"(https?://[^\s<>\"'`]*[\w/=])")
_TAG = re.compile("(<[^>]*>)")
_LINK = Markup('<a href="{}" target="_blank" rel="noreferrer">')
_FORMATTER = HtmlFormatter(nowrap=True)
_LEXERS = [(names, files) for _, names, files, _ in get_all_lexers(plugins=False) if names]
# Lexers by file extension and by name. A name wins over an extension.
_LANGUAGES = {file.removeprefix("*."): names[0] for names, files in _LEXERS for file in files} | {
    name: name for names, _ in _LEXERS for name in names
}


def with_symbols(text: str) -> str:
    """The text with a visible symbol for each control code."""
    return text.replace("\r\n", "\n").translate(_SYMBOLS)


def code(text: str, language: str = "") -> Markup:
    text = _readable(text)
    if (known := _LANGUAGES.get(language.lower())) and len(text) <= LONGEST_HIGHLIGHTED:
        tokens = list(get_lexer_by_name(known, stripnl=False).get_tokens(text))
        # A few lexers drop or rewrite what they do not expect.
        if "".join(value for _, value in tokens) in (text, text + "\n"):
            text = Markup(pygments.format(tokens, _FORMATTER))
    # It may scroll, so the keyboard must be able to reach it.
    return Markup('<pre tabindex="0"><code>{}</code></pre>').format(text)


def verbatim(text: str) -> Markup:
    """Text as it was typed, in which web addresses are links."""
    runs = _ADDRESS.split(_readable(text))
    runs[1::2] = (_LINK.format(url) + url + Markup("</a>") for url in runs[1::2])
    return Markup('<p class="verbatim">{}</p>').format(Markup().join(runs))


def prose(text: str) -> Markup:
    tokens = markdown.parse(_readable(text)) if len(text) <= LONGEST_MARKDOWN else None
    if tokens is None:
        return verbatim(text)
    return Markup(_RENDERER.render(tokens, markdown.OPTIONS, {}))


def marked(rendered: Markup, highlighter: Highlighter) -> Markup:
    """The HTML with a query's matches marked, also where its tags split them."""
    runs = _TAG.split(str(rendered))
    texts = [html.unescape(run) for run in runs[::2]]
    pieces = deque((piece.text, piece.matched) for piece in highlighter.whole("".join(texts)))

    def take(length: int) -> Iterator[str]:
        while length:
            text, matched = pieces.popleft()
            if len(text) > length:
                pieces.appendleft((text[length:], matched))
            yield Markup("<mark>{}</mark>" if matched else "{}").format(text[:length])
            length -= min(length, len(text))

    runs[::2] = ("".join(take(len(text))) for text in texts)
    return Markup("".join(runs))


def _readable(text: str) -> str:
    return with_symbols(_COLOUR_CODE.sub("", text))


def _title(token: Token) -> str:
    return Markup(" “{}”").format(token.attrs["title"]) if "title" in token.attrs else ""


class _Renderer(RendererHTML):
    """Each method renders the tokens of its name, as a str: Markup would escape its neighbours."""

    def fence(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        info = tokens[at].info.strip()
        label = Markup('<div class="language">{}</div>\n').format(info) if info else ""
        return f"{label}{code(tokens[at].content, *info.split()[:1])}\n"

    def list_item_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Write the item's own marker, since a browser would count 2, 5, 9 as 2, 3, 4."""
        marker = tokens[at].info + tokens[at].markup.replace("*", "•")
        return f'<li><span class="marker">{marker}</span> '

    def em_open(self, *_: Any) -> str:
        """Keep the stars, since nothing tells the emphasis `*test*` from the glob."""
        return "<em>*"

    def em_close(self, *_: Any) -> str:
        return "*</em>"

    def link_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        url = tokens[at].attrs["href"]
        unnamed = tokens[at + 1].type == "link_close"
        return str(_LINK.format(url) + (str(url) if unnamed else ""))

    def link_close(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        opening = next(tokens[n] for n in reversed(range(at)) if tokens[n].type == "link_open")
        return f"</a>{_title(opening)}"

    def image(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Render an image as a link, since loading it would tell its host who is reading."""
        url, label = tokens[at].attrs["src"], tokens[at].content
        anchor = Markup('<a class="remote" href="{}" target="_blank" rel="noreferrer">{}</a>')
        return f"{anchor.format(url, label or url)}{_title(tokens[at])}"

    def heading_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Give every heading one rank, since messages' own would jumble the page's outline."""
        return f'<h2 class="{tokens[at].tag}">'

    def heading_close(self, *_: Any) -> str:
        return "</h2>\n"

    def table_open(self, *_: Any) -> str:
        return '<table tabindex="0">'

    def td_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Align a cell with a class, since the Content-Security-Policy forbids style attributes."""
        side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[at].tag} class="{side}">'

    th_open = td_open


_RENDERER = _Renderer()
