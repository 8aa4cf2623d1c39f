"""Everything that commands print goes through here, and is made safe on the way.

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

# The error handler for a locale that lacks a character: our own marks have plain stand-ins.
UNENCODABLE = "threadd-unencodable"
_STAND_INS = str.maketrans("…·→←│├└─", "~-><||`-")


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_STAND_INS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(UNENCODABLE, _stand_in)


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
    """The line as it is written. Tabs pass; any other control code, a line feed too, is shown."""
    pieces = []
    for text, style in line:
        text = "\t".join(map(safetext.inline, text.split("\t")))
        pieces.append(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour and style and text else text)
    return "".join(pieces)


def say(*pieces: str | Span) -> None:
    """Print one line of the result."""
    _write(sys.stdout, pieces)


def note(*pieces: str | Span) -> None:
    """Print one line of a message for the person, which a pipe does not get."""
    sys.stdout.flush()
    _write(sys.stderr, pieces)


def warn(message: str) -> None:
    note(Span("warning: ", "yellow"), message)


def error(message: str) -> None:
    note(Span("error: ", "red"), message)


def _write(stream: TextIO, pieces: tuple[str | Span, ...]) -> None:
    line = [Span(piece) if isinstance(piece, str) else piece for piece in pieces]
    stream.write(painted(line, coloured(stream)) + "\n")
