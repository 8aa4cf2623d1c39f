"""JSON in which numbers keep every digit: fractions are read as Decimal."""

from decimal import Decimal
from typing import Any

import simplejson

from threadd.common.errors import InvalidInput
from threadd.common.limits import Limits, exceeded

# Made once: that costs more than a short message does.
_DECODER = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=False)
_ENCODER = simplejson.JSONEncoder(
    ensure_ascii=False,
    separators=(",", ":"),
    allow_nan=False,
    encoding=None,  # type: ignore[arg-type]  # refuses bytes, which are not JSON
)


def loads(text: str | bytes, subject: str, max_depth: int = Limits.max_json_depth) -> Any:
    """Parse strict JSON, or raise InvalidInput that names `subject`."""
    try:
        if isinstance(text, bytes):
            text = text.decode()
        value = _DECODER.decode(text)
    except RecursionError:
        too_deep = True
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"{subject} is not valid JSON: {error}") from None
    else:
        too_deep = is_deeper(text, value, max_depth)
    if too_deep:
        raise exceeded("max_json_depth", max_depth, f"{subject} is nested too deeply")
    return value


def dumps(value: Any, subject: str = "the value") -> str:
    """Compact JSON that always encodes as UTF-8: a lone surrogate is written as an escape."""
    return encoded(value, subject).decode()


def encoded(value: Any, subject: str = "the value") -> bytes:
    """What `dumps` gives, in UTF-8."""
    try:
        return _ENCODER.encode(value).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{subject} cannot be written as JSON: {error}") from None


def equal(left: Any, right: Any) -> bool:
    """Whether two parsed values are the same JSON. Unlike in Python, true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def well_formed(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which protobuf strings refuse."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_deeper(text: str, value: Any, max_depth: int) -> bool:
    """Whether the value, parsed from the text, is nested more than `max_depth` deep."""
    if len(text) <= max_depth or text.count("[") + text.count("{") <= max_depth:
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
