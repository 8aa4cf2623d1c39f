"""The message formats of vendors and frameworks: one message to a turn, and turns to a request.

The package `request` is not imported here, because every client would load it at its start.
"""

from threadd.formats.messages.parser import (
    FORMATS,
    FRAMEWORKS,
    READERS,
    check_format,
    framework_of,
    is_readable,
    parse,
    to_turn,
)

__all__ = [
    "FORMATS",
    "FRAMEWORKS",
    "READERS",
    "check_format",
    "framework_of",
    "is_readable",
    "parse",
    "to_turn",
]
