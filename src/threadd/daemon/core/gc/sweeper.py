"""Removing what crashes leave behind: abandoned uploads, and blobs that nothing refers to."""

import asyncio
import fcntl
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from threadd.daemon.core.gc import collector
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, any_under

DAY_SECONDS = 24 * 3600
_SLICE = 500


async def sweep(store: Store, older_than: float = DAY_SECONDS) -> None:
    """Safe with any age: a Put in progress holds locks on its upload and on its blob."""
    _remove_abandoned(store.engine.blobs.spool, time.time() - older_than)
    stored = await store.engine.blobs.older_than(older_than)
    for start in range(0, len(stored), _SLICE):
        for sha256 in await store.read(_unused, stored[start : start + _SLICE]):
            await collector.discard_if_unused(store, sha256)
        await asyncio.sleep(0)


@contextmanager
def spool_file(store: Store) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file that goes with the block or, after a crash, with the sweep."""
    path = store.engine.blobs.spool / secrets.token_hex(16)
    try:
        with path.open("xb") as file:
            # Tells the sweep that it is not abandoned.
            fcntl.flock(file, fcntl.LOCK_EX)
            yield path, file
    finally:
        path.unlink(missing_ok=True)


def _unused(txn: Reader, blobs: list[bytes]) -> list[bytes]:
    return [sha256 for sha256 in blobs if not any_under(txn, keys.blob_uses(sha256))]


def _remove_abandoned(spool: Path, cutoff: float) -> None:
    for path in spool.iterdir():
        with suppress(FileNotFoundError, IsADirectoryError, BlockingIOError), path.open() as file:
            if path.stat().st_mtime <= cutoff:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
