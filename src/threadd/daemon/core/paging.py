"""Cursors and resume tokens: opaque to callers, and checked when they come back."""

import zlib

from threadd.common.errors import InvalidInput


def pack(kind: str, *fields: bytes) -> str:
    body = ".".join([kind, *(field.hex() for field in fields)])
    return f"{body}.{zlib.crc32(body.encode()):x}"


def unpack(token: str, kind: str, count: int, subject: str = "resume_token") -> list[bytes]:
    try:
        fields = [bytes.fromhex(field) for field in token[:2048].split(".")[1:-1]]
    except ValueError:
        fields = []
    if len(fields) != count or pack(kind, *fields) != token:
        raise foreign(subject)
    return fields


def foreign(subject: str = "resume_token") -> InvalidInput:
    return InvalidInput(f"{subject} was not given out for this request; start again without it")
