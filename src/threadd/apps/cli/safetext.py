"""Makes stored text harmless to a terminal, by writing its control codes as visible escapes."""

import re

# C0 and C1 controls but for tab and line feed; bidirectional overrides; Unicode's line breaks.
_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROL = re.compile(f"[{_CONTROLS}]")
_CONTROL_OR_SPACING = re.compile(f"[{_CONTROLS}\t\n]")
_COLOUR_CODE = re.compile("\x1b\\[[0-9;:]*m")


def inline(text: str) -> str:
    """Escape all control codes, tabs and newlines too. Use it for ids, names and messages."""
    return _CONTROL_OR_SPACING.sub(_escape, text)


def block(text: str) -> str:
    """Escape control codes other than tabs and newlines, and drop colour codes."""
    return _CONTROL.sub(_escape, _COLOUR_CODE.sub("", text).replace("\r\n", "\n"))


def flowed(text: str) -> str:
    """Like `block`, with each run of white space as one blank. Use it for titles and snippets."""
    return re.sub(r"\s+", " ", block(text))


def json(text: str) -> str:
    """Escape the controls that JSON writers leave raw (C1, bidirectional), keeping the value."""
    # A raw carriage return can only be white space between tokens.
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r", ""))


def _escape(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
