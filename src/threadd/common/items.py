"""Counts a request's items: the elements of its repeated and map fields, at any depth.

It reads the wire format, because parsing millions of items takes seconds and gigabytes.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError, Message

from threadd.common.errors import Error

# The name of the limit on items.
LIMIT = "max_request_items"
# An item is at least a tag and a length.
SMALLEST_BYTES = 2

_FIELDS_PER_STEP = 2000
_VARINT, _DELIMITED = 0, 2
# The other wire types. A group's marks have no payload, and its fields count as the message's.
_PAYLOAD_BYTES = {1: 8, 3: 0, 4: 0, 5: 4}

# By the tag of each field that is or may hold an item: whether it is one, and its own layout.
_Layout: TypeAlias = dict[int, tuple[bool, "_Layout"]]


def allowed_by(error: Error) -> int | None:
    """The daemon's limit, if the error refuses a request that would pass in smaller parts."""
    # A refusal that names a turn is about the parts derived from that turn alone.
    is_about_request = error.metadata.get("limit") == LIMIT and "turn" not in error.metadata
    return int(error.metadata["allowed"]) if is_about_request else None


def count(message: Message) -> int:
    return max(running_count(message.DESCRIPTOR, message.SerializeToString()))


def running_count(descriptor: Any, data: bytes) -> Iterator[int]:
    """Yield the count so far about every millisecond, and last the total. May raise DecodeError."""
    layout, at, end = _layout(descriptor), 0, len(data)
    outer: list[tuple[_Layout, int]] = []
    total = 0
    try:
        while True:
            for _ in range(_FIELDS_PER_STEP):
                while at == end:
                    if not outer:
                        yield total
                        return
                    layout, end = outer.pop()
                tag, at = _varint(data, at)
                if (wire_type := tag & 7) == _DELIMITED:
                    size, at = _varint(data, at)
                elif wire_type == _VARINT:
                    size, at = 0, _varint(data, at)[1]
                else:
                    size = _PAYLOAD_BYTES[wire_type]
                if at + size > end:
                    raise DecodeError("a field is longer than its message")
                is_item, inner = layout.get(tag, (False, None))
                total += is_item
                if inner:
                    outer.append((layout, end))
                    layout, end = inner, at + size
                else:
                    at += size
            yield total
    except LookupError:
        raise DecodeError("a field is cut short, or of no known wire type") from None


def _varint(data: bytes, start: int) -> tuple[int, int]:
    if (byte := data[start]) < 0x80:
        return byte, start + 1
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError("a number does not end")


@cache
def _layout(descriptor: Any) -> _Layout:
    """No request has a list of numbers, whose elements would be packed into one field."""
    layout = {}
    for field in descriptor.fields:
        inner = _layout(field.message_type) if field.message_type else {}
        # protobuf 7 replaced `label` by `is_repeated`.
        is_item = field.is_repeated if hasattr(field, "is_repeated") else field.label == 3
        if is_item or inner:
            layout[field.number << 3 | _DELIMITED] = is_item, inner
    return layout
