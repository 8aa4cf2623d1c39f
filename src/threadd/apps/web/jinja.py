"""Fills the templates, in which every value is escaped unless it is Markup."""

import asyncio
from typing import Any
from urllib.parse import urlencode

import jinja2

from threadd.apps.web import formatting, markdown, markup, parts
from threadd.common import jsontext
from threadd.formats.messages import speakers


def link(page: str, /, **parameters: Any) -> str:
    """A relative address. Ids go in its query, where `..` and `/` mean nothing."""
    query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
    return f"{page}?{query}" if query else page


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "link": link,
    "markdown": markdown,
    "markup": markup,
    "parts": parts,
    "speakers": speakers,
    "formatting": formatting,
}


async def render(template: str, /, **values: Any) -> str:
    # Render off the event loop, so that highlighting a long page does not delay live updates.
    html = await asyncio.to_thread(_templates.get_template(f"{template}.html").render, values)
    return jsontext.well_formed(html)
