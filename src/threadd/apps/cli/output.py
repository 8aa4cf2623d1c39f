"""Prints the commands' output, with control codes escaped so that they cannot affect a terminal.

Results go to standard output and messages to standard error. Colour is for terminals only.
"""

import codecs
import os
import sys
from typing import Literal, NamedTuple, TextIO

from threadd.apps.cli import safetext

Style = Literal["", "bold", "dim", "red", "green", "yellow", "blue", "magenta", "cyan", "match"]
_CODES: dict[Style, str] = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
    "match": "1;33",
}

# This codec error handler replaces characters that the locale lacks with ASCII.
UNENCODABLE = "threadd-unencodable"
_ASCII_FALLBACKS = str.maketrans("…·→←│├└─", "~-><||`-")


def _fallback(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII_FALLBACKS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(UNENCODABLE, _fallback)


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    style: Style = ""


Line = list[Span]


def on_terminal() -> bool:
    return sys.stdout.isatty()


def coloured(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def painted(line: Line, colour: bool) -> str:
    """Render a line. Tabs are kept; every other control code, even a newline, is escaped."""
    pieces = []
    for text, style in line:
        text = "\t".join(map(safetext.inline, text.split("\t")))
        pieces.append(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour and style and text else text)
    return "".join(pieces)


def say(*pieces: str | Span) -> None:
    """Print one line of the result."""
    _write(sys.stdout, pieces)


def note(*pieces: str | Span) -> None:
    """Print one line to standard error, so that it stays out of piped results."""
    sys.stdout.flush()
    _write(sys.stderr, pieces)


def warn(message: str) -> None:
    note(Span("warning: ", "yellow"), message)


def error(message: str) -> None:
    note(Span("error: ", "red"), message)


def _write(stream: TextIO, pieces: tuple[str | Span, ...]) -> None:
    line = [Span(piece) if isinstance(piece, str) else piece for piece in pieces]
    stream.write(painted(line, coloured(stream)) + "\n")
