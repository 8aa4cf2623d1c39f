"""The bytes of artifacts, in memory."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from threadd.common.errors import Reason, failure
from threadd.common.limits import PAGE_BYTES


class _Blob(NamedTuple):
    content: bytes
    stored_at: float


class MemoryBlobs:
    def __init__(self, spool: Path) -> None:
        self.spool = spool
        self.held: dict[bytes, _Blob] = {}

    async def keep(self, sha256: bytes, upload: Path) -> None:
        self.held[sha256] = _Blob(await asyncio.to_thread(upload.read_bytes), time.time())

    async def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        if (blob := self.held.get(sha256)) is None:
            raise failure(Reason.DAMAGED, f"the artifact's content {sha256.hex()} is missing")
        for start in range(0, len(blob.content) or 1, PAGE_BYTES):
            yield blob.content[start : start + PAGE_BYTES]

    async def discard(self, sha256: bytes) -> None:
        self.held.pop(sha256, None)

    async def older_than(self, seconds: float) -> list[bytes]:
        cutoff = time.time() - seconds
        return [sha256 for sha256, blob in self.held.items() if blob.stored_at <= cutoff]
