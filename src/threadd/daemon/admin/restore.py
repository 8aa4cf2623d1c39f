"""Restore: loads a backup file into an empty store of any kind, while no daemon serves it."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from threadd import v1
from threadd.common.errors import Error, Reason, failure
from threadd.daemon.admin import backup_file
from threadd.daemon.admin.backup_file import BLOB, END, LOST, PAIRS, PIECE
from threadd.daemon.core import changelog, paging, times, tokens
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk, keys
from threadd.daemon.storage.engine import Engine, Progress, Reader, Writer, first

_SLICE = 1000


def check(file: BinaryIO, path: Path, progress: Progress) -> v1.BackedUp:
    """Read the whole file, so that a bad one is refused before any store is touched."""
    size, summary = file.seek(0, os.SEEK_END), v1.BackedUp()
    for kind, payload in backup_file.frames(file, path):
        progress(file.tell(), size)
        if kind == END:
            summary.ParseFromString(payload)
    summary.bytes = size
    return summary


async def restore(
    engine: Engine, file: BinaryIO, path: Path, progress: Progress, revoke_tokens: bool = False
) -> list[v1.Token]:
    """Load the backup, and return its tokens that have not expired, other than minted ones.

    The store is marked as unfinished until the end, so no daemon serves it.
    """
    size = file.seek(0, os.SEEK_END)
    is_repeated = await engine.write(_begin)
    while await engine.write(_clear_some):
        pass
    if is_repeated:  # Any other blobs may be all that is left of a store whose rows were lost.
        for sha256 in await engine.blobs.older_than(0):
            await engine.blobs.discard(sha256)
    upload = engine.blobs.spool / "restoring"
    upload.unlink(missing_ok=True)
    with disk.naming_a_full_disk():
        for kind, payload in backup_file.frames(file, path):
            if kind == PAIRS:
                await engine.write(_put, list(backup_file.unpack(payload)))
                crash_point("while_restoring")
            elif kind == PIECE:
                with upload.open("ab") as pieces:
                    pieces.write(payload)
            elif kind == BLOB:
                upload.touch()  # An empty file may have no PIECE frame.
                await engine.blobs.keep(payload, upload)
            if kind in (BLOB, LOST):
                upload.unlink(missing_ok=True)
            progress(file.tell(), size)
    # Any token may have been revoked since the backup. A minted one is easily minted again.
    async for page in paging.scan(engine, keys.MINTED_TOKEN):
        await engine.write(_remove_tokens, [keys.minted_token(rest) for rest, _ in page])
    found = await engine.write(_settle_tokens, revoke_tokens)
    # Logging an entry and trimming it expires every older cursor, so search indexes are rebuilt.
    await engine.write(changelog.request_reindex)
    await engine.write(_end, await engine.read(lambda txn: txn.log_end()))
    return found


def refuse_unfinished(txn: Reader) -> None:
    if txn.get(keys.RESTORING) is not None:
        raise failure(
            Reason.DAMAGED,
            "the store holds only part of a backup, since its restore did not finish;"
            " run `threadd restore FILE` again",
        )


def _begin(txn: Writer) -> bool:
    """Return whether an earlier restore failed, and so may have left blobs."""
    is_repeated = txn.get(keys.RESTORING) is not None
    if not is_repeated and first(backup_file.pairs_to_back_up(txn)):
        raise Error("the store is not empty; restore into a new THREADD_HOME or --store")
    txn.put(keys.RESTORING, b"")
    return is_repeated


def _clear_some(txn: Writer) -> bool:
    """Delete some of the rows that a failed restore left. Return whether there were any."""
    leftovers = [key for key, _ in islice(txn.scan(b""), _SLICE) if key != keys.RESTORING]
    for key in leftovers:
        txn.delete(key)
    return bool(leftovers)


def _put(txn: Writer, pairs: Iterable[tuple[bytes, bytes]]) -> None:
    for key, value in pairs:
        txn.put(key, value)


def _remove_tokens(txn: Writer, doomed: list[bytes]) -> None:
    list(paging.load_each(txn, tokens.remove, doomed))


def _settle_tokens(txn: Writer, revoke: bool) -> list[v1.Token]:
    live = [stored for stored in tokens.named(txn) if not tokens.has_expired(txn, stored.token)]
    for stored in live:
        if revoke:
            tokens.remove(txn, stored.key)
        else:
            times.assign(stored.token.restored_at, txn.now)
            tokens.save(txn, stored)
    return sorted((stored.token for stored in live), key=lambda token: token.name)


def _end(txn: Writer, log_end: int) -> None:
    txn.trim_log(log_end)
    txn.delete(keys.RESTORING)
