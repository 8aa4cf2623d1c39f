"""The bytes of artifacts as files, each named by its SHA-256."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from threadd.common import atomic
from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage import disk


class FileBlobs:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.spool = directory / "incoming"
        disk.make_directory(self.spool)

    def path(self, sha256: bytes) -> Path:
        name = sha256.hex()
        return self._directory / name[:2] / name

    async def keep(self, sha256: bytes, upload: Path) -> None:
        def place(target: Path) -> None:
            atomic.sync(upload)
            disk.make_directory(target.parent)
            # Replacing a file that is already there mends it, should it be damaged.
            upload.replace(target)
            atomic.sync(target.parent)

        with disk.naming_a_full_disk():
            await asyncio.to_thread(place, self.path(sha256))

    async def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        try:
            file = self.path(sha256).open("rb")
        except FileNotFoundError:
            raise _damaged(sha256, "is missing") from None
        with file:
            seen = hashlib.sha256()
            # The last piece is held back until the checksum is known to be right.
            held = b""
            while piece := await asyncio.to_thread(file.read, PAGE_BYTES):
                if held:
                    yield held
                seen.update(piece)
                held = piece
        if seen.digest() != sha256:
            raise _damaged(sha256, "fails its checksum")
        yield held

    async def discard(self, sha256: bytes) -> None:
        def remove(file: Path) -> None:
            # The sync comes before the store forgets the blob, or a power loss could bring it back.
            with suppress(FileNotFoundError):
                file.unlink(missing_ok=True)
                atomic.sync(file.parent)

        await asyncio.to_thread(remove, self.path(sha256))

    async def older_than(self, seconds: float) -> list[bytes]:
        def find() -> list[bytes]:
            cutoff = time.time() - seconds
            found = []
            for path in self._directory.glob("??/" + "[0-9a-f]" * 64):
                try:
                    if path.stat().st_mtime <= cutoff:
                        found.append(bytes.fromhex(path.name))
                except FileNotFoundError:
                    continue
            return found

        return await asyncio.to_thread(find)


def _damaged(sha256: bytes, problem: str) -> Error:
    return failure(
        Reason.DAMAGED,
        f"the artifact's file {sha256.hex()} {problem}; put it again, or restore a backup",
    )
