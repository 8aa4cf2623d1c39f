"""Fits lines to the terminal: cutting, tables and the pager. Only a terminal loads rich."""

import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

from threadd.apps.cli import output, safetext
from threadd.apps.cli.output import Line, Span, Style

GUTTER = "  "
NARROWEST_COLUMN = 8


class Column(NamedTuple):
    heading: str
    style: Style = ""
    right: bool = False
    # The column's relative width when the terminal is too narrow. With 0 it is never cut.
    share: int = 0
    # Whether to cut the start of a long value instead of its end, as suits a path.
    keep_end: bool = False


def width() -> int:
    return max(shutil.get_terminal_size().columns, 20)


def cells(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, room: int, keep_end: bool = False) -> str:
    """The text in at most `room` columns, with an ellipsis for what is missing."""
    if cells(text) <= room:
        return text
    from rich.cells import set_cell_size

    if keep_end:
        return cut(text[::-1], room)[::-1]
    return set_cell_size(text, max(room - 1, 0)).rstrip() + "…"


def cut_line(line: Line, room: int) -> Line:
    if sum(cells(span.text) for span in line) <= room:
        return line
    kept: Line = []
    for span in line:
        if cells(span.text) >= room:
            return [*kept, span._replace(text=cut(span.text + "……", room))]
        kept.append(span)
        room -= cells(span.text)
    return kept


def wrapped(text: str, room: int) -> list[str]:
    """One line of text as lines of at most `room` columns, which keep its indent."""
    text = text.expandtabs(4).rstrip()
    if cells(text) <= room:
        return [text]
    from rich.console import Console
    from rich.text import Text

    indent = " " * min(len(text) - len(text.lstrip(" ")), room // 2)
    lines = Text(text.lstrip(" ")).wrap(Console(), room - len(indent))
    return [indent + line.plain.rstrip() for line in lines]


def table(columns: Sequence[Column], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns on a terminal, and else bare lines of tab-separated fields.

    Rich's table is not used, because it takes seconds for thousands of rows.
    """
    safe_rows = ([safetext.inline(field) for field in row] for row in rows)
    if not output.on_terminal():
        for row in safe_rows:
            output.say("\t".join(row))
        return
    body = list(safe_rows)
    if not body:
        return
    used = [at for at in range(len(columns)) if any(row[at] for row in body)]
    columns = [columns[at] for at in used]
    body = [[row[at] for at in used] for row in body]
    headings = [column.heading for column in columns]
    widths = _widths(columns, [headings, *body])
    output.say(*_row([column._replace(style="bold") for column in columns], widths, headings))
    for row in body:
        output.say(*_row(columns, widths, row))


def page(lines: Iterable[Line], pager: bool) -> None:
    """Print lines; through the pager if they overflow a terminal."""
    lines = iter(lines)
    if pager and output.on_terminal():
        height = shutil.get_terminal_size().lines
        screen = list(itertools.islice(lines, height))
        lines = itertools.chain(screen, lines)
        if len(screen) == height:
            # As git does: pass colour on, and leave the text on the screen afterwards.
            os.environ.setdefault("LESS", "-FRX")
            colour = output.coloured(sys.stdout)
            click.echo_via_pager(_joined(output.painted(line, colour) for line in lines))
            return
    for line in lines:
        output.say(*line)


def _joined(texts: Iterable[str]) -> Iterable[str]:
    """Put newlines only between the texts, because click adds the last one."""
    return (f"\n{text}" if at else text for at, text in enumerate(texts))


def _widths(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> list[int]:
    room = width() - len(GUTTER) * (len(columns) - 1)
    widths = [min(max(map(cells, fields)), room) for fields in zip(*rows, strict=True)]
    while sum(widths) > room:
        claims = [
            (widths[at] / column.share, at)
            for at, column in enumerate(columns)
            if column.share and widths[at] > NARROWEST_COLUMN
        ]
        if not claims:
            break
        widths[max(claims)[1]] -= 1
    return widths


def _row(columns: Sequence[Column], widths: Sequence[int], fields: Sequence[str]) -> Line:
    line = []
    for column, room, field in zip(columns, widths, fields, strict=True):
        text = cut(field, room, column.keep_end)
        padding = Span(" " * (room - cells(text)))
        pair = [padding, Span(text, column.style)]
        line += [*(pair if column.right else reversed(pair)), Span(GUTTER)]
    while line and not line[-1].text.strip():
        line.pop()
    return line
