"""The bytes of artifacts as files, each named by its SHA-256."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from pathlib import Path

from threadd.common import atomic
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage import checksums, disk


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

    def read(self, sha256: bytes) -> AsyncIterator[bytes]:
        return checksums.checked(self._pieces(sha256), sha256, "file")

    async def _pieces(self, sha256: bytes) -> AsyncGenerator[bytes]:
        try:
            file = self.path(sha256).open("rb")
        except FileNotFoundError:
            raise checksums.damaged(sha256, "file", "is missing") from None
        with file:
            while piece := await asyncio.to_thread(file.read, PAGE_BYTES):
                yield piece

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
