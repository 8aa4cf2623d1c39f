"""Parses stored rows, and reports one that is not as it was written as DAMAGED.

Thread rows and shared state are *sealed*: a marker and a CRC-32 of the key and the message come
before the message. Turns, records and nodes of state have checksums of their own.
"""

from collections.abc import Callable
from typing import TypeVar
from zlib import crc32

from google.protobuf.message import DecodeError, Message

from threadd.common.errors import Error, Reason, failure
from threadd.daemon.storage.engine import P, T

Row = TypeVar("Row", bound=Message)

# A row of format 1 has no checksum, and begins with the tag of its first field. The marker of a
# sealed row differs from that tag in seven bits, and no valid message begins with it.
SEALED, UNSEALED = b"\xf7", b"\x0a"
_HEADER_BYTES = 5


def seal(key: bytes, message: bytes) -> bytes:
    return SEALED + crc32(message, crc32(key)).to_bytes(4) + message


def unseal(kind: type[Row], key: bytes, value: bytes) -> Row:
    message = value[_HEADER_BYTES:]
    if not value.startswith(SEALED + crc32(message, crc32(key)).to_bytes(4)):
        if not value.startswith(UNSEALED):
            raise damaged("a row fails its checksum")
        message = value
    return parse(kind, message)


def parse(kind: type[Row], value: bytes) -> Row:
    try:
        return kind.FromString(value)
    except DecodeError as error:
        raise damaged(error) from None


def salvage(kind: type[Row], sealed: bytes) -> Row:
    """What a row that fails its checksum seems to say. Check each field before using it."""
    return unless_damaged(parse, kind, sealed[_HEADER_BYTES:]) or kind()


def unless_damaged(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T | None:
    """What `work` returns, or None if it meets damage. It must not write."""
    try:
        return work(*args, **kwargs)
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        return None


def damaged(cause: object) -> Error:
    return failure(Reason.DAMAGED, f"stored content is damaged ({cause}); run `threadd verify`")
