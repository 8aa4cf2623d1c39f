"""Text that a command is given: as arguments, or on standard input."""

import codecs
import sys

from threadd.apps.cli import output
from threadd.common.errors import InvalidInput


def given_text(*arguments: str) -> str:
    """The arguments joined; or, with none or `-`, standard input less its last line end."""
    if arguments not in ((), ("-",)):
        return " ".join(arguments)
    if sys.stdin.isatty():
        output.note("Type the text, then Ctrl-D.")
    data = sys.stdin.buffer.read()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", sys.stdin.encoding):
        try:
            return data.decode(encoding).removesuffix("\n").removesuffix("\r")
        except UnicodeError as error:
            problem = error
    raise InvalidInput(
        f"standard input is not text ({problem}); convert it to UTF-8, "
        "or store it with `threadd artifact put`"
    )
