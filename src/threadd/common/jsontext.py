"""Reads and writes JSON for all of threadd.

`loads`, `dumps` and `encoded` are for users' data: they are strict, raise InvalidInput, and keep
every digit by reading fractions as Decimal. The `plain` functions follow the standard library,
which uses floats and allows NaN.
"""

import json
from decimal import Decimal
from typing import Any

import simplejson

from threadd.common.errors import InvalidInput
from threadd.common.limits import KIB, MIB, Limits, exceeded

COMPACT = (",", ":")
# Wraps text that is JSON already, so that `formatted` writes it unchanged.
Raw = simplejson.RawJSON
DecodeError = simplejson.JSONDecodeError
loads_plain = json.loads
PlainDecoder = json.JSONDecoder
# JSON needs no byte order mark to be UTF-16 or UTF-32, because it starts with an ASCII character.
detect_encoding = json.detect_encoding

# These are made once, because making one costs more than handling a short message.
_DECODER = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=False)
_ENCODER = simplejson.JSONEncoder(
    ensure_ascii=False,
    separators=COMPACT,
    allow_nan=False,
    encoding=None,  # type: ignore[arg-type]  # None makes it refuse bytes, which are not JSON.
)
_CANONICAL_ENCODER = simplejson.JSONEncoder(
    separators=COMPACT, sort_keys=True, namedtuple_as_object=False
)
_PLAIN_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=COMPACT)
# Parses the value that starts at an index of a text, and returns it with the index of its end.
decode_at = _DECODER.raw_decode

# Turns every byte that begins a value or an escape into a comma, and every digit into 0.
_SHAPES = bytes.maketrans(b"[{\\123456789", b",,,000000000")


def loads(text: str | bytes, subject: str, max_depth: int = Limits.max_json_depth) -> Any:
    """Parse strict JSON, or raise InvalidInput that names `subject`."""
    try:
        if isinstance(text, bytes):
            text = text.decode()
        value = _parse(text)
    except RecursionError:
        too_deep = True
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"{subject} is not valid JSON: {error}") from None
    else:
        too_deep = is_deeper(text, value, max_depth)
    if too_deep:
        raise exceeded("max_json_depth", max_depth, f"{subject} is nested too deeply")
    return value


def is_slow_to_parse(data: bytes) -> bool:
    """Whether JSON in the data might keep the GIL for over 50 ms, to be parsed or written again."""
    if len(data) <= 256 * KIB:
        return False
    if len(data) > 8 * MIB:
        return True
    shapes = data.translate(_SHAPES)
    # An integer takes time by the square of its length.
    return shapes.count(b",") > 100_000 or b"0" * 200 in shapes


def _parse(text: str) -> Any:
    """The scanner alone is quicker. The decoder also takes white space, and explains an error."""
    try:
        value, end = _DECODER.scan_once(text, 0)
    except DecodeError:
        end = -1
    return value if end == len(text) else _DECODER.decode(text)


def dumps(value: Any, subject: str = "the value") -> str:
    """Compact JSON that always encodes as UTF-8: a lone surrogate is written as an escape."""
    return encoded(value, subject).decode()


def encoded(value: Any, subject: str = "the value") -> bytes:
    """What `dumps` gives, in UTF-8."""
    try:
        return _ENCODER.encode(value).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{subject} cannot be written as JSON: {error}") from None


def formatted(value: Any, *, ensure_ascii: bool = False, **style: Any) -> str:
    """JSON with every digit, in a chosen style: `indent`, `separators` or `sort_keys`."""
    return simplejson.dumps(value, ensure_ascii=ensure_ascii, **style)


def canonical(value: Any) -> str:
    """JSON in ASCII that is the same however the value was spaced, escaped or ordered."""
    return _CANONICAL_ENCODER.encode(value)


def reformatted(text: str, **style: Any) -> str:
    """JSON text in another style, with each number spelled as it was."""
    return formatted(simplejson.loads(text, parse_int=Raw, parse_float=Raw), **style)


def dumps_plain(value: Any, *, ensure_ascii: bool = False, **options: Any) -> str:
    """Compact JSON from the standard library. The options are those of `json.dumps`."""
    if not (ensure_ascii or options):
        return _PLAIN_ENCODER.encode(value)
    return json.dumps(value, ensure_ascii=ensure_ascii, **{"separators": COMPACT, **options})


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
