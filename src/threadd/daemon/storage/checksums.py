"""Checks a blob's content against its name, while it is read."""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from threadd.common.errors import Error, Reason, failure


async def checked(pieces: AsyncGenerator[bytes], sha256: bytes, noun: str) -> AsyncIterator[bytes]:
    """The last piece is held back until the checksum is known to be right."""
    seen, held = hashlib.sha256(), b""
    async with aclosing(pieces):
        async for piece in pieces:
            if held and piece:
                yield held
            seen.update(piece)
            held = piece or held
    if seen.digest() != sha256:
        raise damaged(sha256, noun, "fails its checksum")
    yield held


def damaged(sha256: bytes, noun: str, problem: str) -> Error:
    return failure(
        Reason.DAMAGED,
        f"the artifact's {noun} {sha256.hex()} {problem}; put it again, or restore a backup",
    )
