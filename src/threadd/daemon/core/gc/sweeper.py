"""The sweeper removes abandoned uploads, and reports blobs that the store has no record of."""

import fcntl
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import BinaryIO

from threadd.daemon.core import paging
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, any_under

log = logging.getLogger(__name__)

DAY_SECONDS = 24 * 3600


async def sweep(store: Store, older_than: float = DAY_SECONDS) -> None:
    remove_abandoned_uploads(store, older_than)
    await report_unknown_blobs(store, older_than)


def remove_abandoned_uploads(store: Store, older_than: float = DAY_SECONDS) -> None:
    """Any age is safe, since an upload in progress holds a lock on its file."""
    _remove_abandoned(store.engine.blobs.spool, time.time() - older_than)


async def report_unknown_blobs(store: Store, older_than: float = DAY_SECONDS) -> None:
    stored = await store.engine.blobs.older_than(older_than)
    unknown = list(compress(stored, await paging.read_each(store.engine, _is_unknown, stored)))
    # The collector may have discarded some since they were listed.
    if unknown and (
        left := set(unknown).intersection(await store.engine.blobs.older_than(older_than))
    ):
        log.warning(
            "the store has no record of %d of its artifact files, such as %s. They are kept, and"
            " compact does not erase them, as the store may have lost rows or be an old copy",
            len(left),
            min(left).hex(),
        )


@contextmanager
def spool_file(store: Store) -> Iterator[tuple[Path, BinaryIO]]:
    """A new temporary file. It is removed after the block or, after a crash, by the sweeper."""
    path = store.engine.blobs.spool / secrets.token_hex(16)
    try:
        with path.open("xb") as file:
            # The lock tells the sweeper that the file is not abandoned.
            fcntl.flock(file, fcntl.LOCK_EX)
            yield path, file
    finally:
        path.unlink(missing_ok=True)


def _is_unknown(txn: Reader, sha256: bytes) -> bool:
    is_queued = txn.get(keys.unreferenced_blob(sha256)) is not None
    return not is_queued and not any_under(txn, keys.blob_uses(sha256))


def _remove_abandoned(spool: Path, cutoff: float) -> None:
    for path in spool.iterdir():
        with suppress(FileNotFoundError, IsADirectoryError, BlockingIOError), path.open() as file:
            if path.stat().st_mtime <= cutoff:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
