"""Text that a command is given: as arguments, or on standard input."""

import sys

from threadd.apps.cli import output
from threadd.common import text
from threadd.common.errors import InvalidInput


def given_text(*arguments: str) -> str:
    """Join the arguments. With none or `-`, read standard input and drop its last line end."""
    if arguments not in ((), ("-",)):
        return " ".join(arguments)
    if sys.stdin.isatty():
        output.note("Type the text, then Ctrl-D.")
    data = sys.stdin.buffer.read()
    try:
        given = text.decode(data)
    except UnicodeError:
        given = _in_locale_encoding(data)
    return given.removesuffix("\n").removesuffix("\r")


def _in_locale_encoding(data: bytes) -> str:
    try:
        return data.decode(sys.stdin.encoding)
    except UnicodeError as error:
        raise InvalidInput(
            f"standard input is not text ({error}); convert it to UTF-8, "
            "or store it with `threadd artifact put`"
        ) from None
