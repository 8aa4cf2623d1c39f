"""Opens a store as a starting daemon does, in a fraction of the time that a daemon takes."""

import asyncio
from contextlib import nullcontext

from threadd.daemon.admin import audit
from threadd.daemon.core import codec, integrity
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.daemon.storage.rows_pb2 import ThreadRow


def reopen(store):
    """Each thread's texts by its id, and the problems that verify's checks find."""
    return asyncio.run(_reopen(store))


async def _reopen(store):
    engine = LmdbEngine(store)
    try:
        threads, problems, blobs = await engine.read(_inspect)
        for sha256 in blobs:
            async for _ in engine.blobs.read(sha256):  # It raises unless the file is whole.
                pass
        return threads, problems
    finally:
        await engine.close()


def _inspect(txn):
    threads = {}
    for uid, value in txn.scan(keys.THREAD):
        row = integrity.unseal(ThreadRow, keys.thread(uid), value)
        turns = history.rows(txn, row.tip, 1, row.info.turn_count)
        threads[row.info.id] = [codec.decode_turn(*turn).parts[0].text for turn in turns]
    findings = audit.check(lambda *_: None, lambda: nullcontext(txn))
    blobs = {keys.leading_sha256(use) for use, _ in txn.scan(keys.BLOB_USE)}
    return threads, [problem.message for problem in findings.listed], blobs
