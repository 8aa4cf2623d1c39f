"""Renders stored text as HTML. This is the only source of Markup, and it escapes stored HTML."""

import re
from collections.abc import Sequence
from typing import Any

import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

# Longer text is shown plain, because formatting it would be slow.
LONGEST_MARKDOWN = 200_000
LONGEST_HIGHLIGHTED = 20_000

_COLOUR_CODE = re.compile("\x1b\\[[0-9;:]*m")
_FORMATTER = HtmlFormatter(nowrap=True)
_LEXERS = [(names, files) for _, names, files, _ in get_all_lexers(plugins=False) if names]
# Lexers by file extension and by name. A name wins over an extension.
_LANGUAGES = {file.removeprefix("*."): names[0] for names, files in _LEXERS for file in files} | {
    name: name for names, _ in _LEXERS for name in names
}


def is_web_address(url: str) -> bool:
    """Whether a URL may become a link. A relative one would point into the viewer."""
    return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


def code(text: str, language: str = "") -> Markup:
    text = _COLOUR_CODE.sub("", text).strip("\r\n")
    if (known := _LANGUAGES.get(language.lower())) and len(text) <= LONGEST_HIGHLIGHTED:
        text = Markup(pygments.highlight(text, get_lexer_by_name(known), _FORMATTER))
    return Markup("<pre><code>{}</code></pre>").format(text)


def prose(text: str) -> Markup:
    if len(text) <= LONGEST_MARKDOWN:
        tokens = _MARKDOWN.parse(_COLOUR_CODE.sub("", text))
        # The parser drops what is nested deeper than it goes.
        if all(token.level < _MARKDOWN.options["maxNesting"] - 1 for token in tokens):
            return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
    return code(text)


def _fence(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return str(code(tokens[at].content, *tokens[at].info.split()[:1]))


def _link(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return f'<a href="{escape(tokens[at].attrs["href"])}" target="_blank" rel="noreferrer">'


def _image(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """Render an image as a link, since loading it would tell its host who is reading."""
    url, label = tokens[at].attrs["src"], tokens[at].content
    anchor = Markup('<a class="remote" href="{}" target="_blank" rel="noreferrer">{}</a>')
    return str(anchor.format(url, label or url))


def _cell(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """Align a cell with a class, since the Content-Security-Policy forbids style attributes."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">'


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_address(url)


# Link references are off, or a footnote written as `[1]: …` would vanish from the page.
_MARKDOWN = _Markdown("gfm-like", {"html": False, "breaks": True}).disable("reference")
if _MARKDOWN.linkify:
    # or a file name like `main.py` would become a link
    _MARKDOWN.linkify.set({"fuzzy_link": False})
for _name, _rule in {
    "fence": _fence,
    "link_open": _link,
    "image": _image,
    "th_open": _cell,
    "td_open": _cell,
}.items():
    _MARKDOWN.add_render_rule(_name, _rule)
