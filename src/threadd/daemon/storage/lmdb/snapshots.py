"""Reads the whole file from another process, for a snapshot or for the copy that compaction makes.

`env.copy` would not do, even with `compact=True`: it carries over the bytes of deleted values.
"""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import lmdb

from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import MIB
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Progress, Reader
from threadd.daemon.storage.lmdb import bulk
from threadd.daemon.storage.lmdb.environment import (
    BULK_KEY,
    GENERATION_KEY,
    Environment,
    lacked_room,
    open_environment,
    open_in_worker,
)
from threadd.daemon.storage.lmdb.overlay import Changes, Overlay
from threadd.daemon.storage.lmdb.transaction import LmdbReader, LmdbWriter

_COMMIT_BYTES = 32 * MIB
# What a pair costs besides its bytes, so that many small ones also fill a step.
_PAIR_BYTES = 256
_STEP_BYTES = MIB // 4
# The copy also needs room for the pages that its commits replace, and for writes made meanwhile.
_SPARE_BYTES = MIB // 2


@contextmanager
def read_snapshot(
    directory: Path, generation: bytes = b"", records: Sequence[bytes] = ()
) -> Iterator[Reader]:
    """`records` are those of the write-ahead log, if a checkpoint found no room for them."""
    try:
        tables = open_in_worker(directory)
        with tables.env, tables.env.begin(tables.data) as txn:
            reader = LmdbReader(tables, txn, time.time_ns())
            changes, unapplied = (
                Changes(reader),
                [*bulk.unapplied(tables, txn, generation, records)],
            )
            for record in unapplied:
                changes.replay(record)
            yield Overlay(reader, changes) if unapplied else reader
    except lmdb.Error as error:
        raise failure(Reason.DAMAGED, f"the store's file cannot be read: {error}") from None


def copy_live_pairs(progress: Progress, directory: Path, new_directory: Path) -> None:
    """Check for room first, because a copy that filled the disk would fail other writes too."""
    old = open_in_worker(directory)
    with old.env:
        needed = _used_bytes(old) + _SPARE_BYTES
        if (free := shutil.disk_usage(new_directory).free) < needed:
            raise _no_room(needed, f"has {free / MIB:.1f} MiB")
        try:
            _copy(progress, old, open_environment(new_directory, sync=False))
        except lmdb.Error as error:
            if lacked_room(error, new_directory):
                raise _no_room(needed, "ran out") from None
            raise


def _used_bytes(tables: Environment) -> int:
    """The size of the pages in use. A copy takes no more, since it fills each page."""
    with tables.env.begin() as txn:
        stats = [txn.stat(table) for table in tables.all]
    return sum(
        (s["branch_pages"] + s["leaf_pages"] + s["overflow_pages"]) * s["psize"] for s in stats
    )


def _no_room(needed: int, finding: str) -> Error:
    return failure(
        Reason.DISK_FULL,
        f"compact needs {math.ceil(needed / MIB)} MiB free for a copy of the store, and its disk"
        f" {finding}; free some space, and compact again",
    )


def _copy(progress: Progress, old: Environment, new: Environment) -> None:
    with new.env, old.env.begin() as source:
        done, total = 0, sum(source.stat(table)["entries"] for table in old.all)
        for table, new_table in zip(old.all, new.all, strict=True):
            cursor = source.cursor(table)
            more = cursor.first()
            while more:
                size = 0
                with new.env.begin(new_table, write=True) as target:
                    while more and size < _COMMIT_BYTES:
                        key, value = cursor.item()
                        # Appending fills each page. Only `meta` has rows already.
                        if not target.put(key, value, append=table is not old.meta):
                            raise lmdb.CorruptedError("its keys are out of order")
                        done, size = done + 1, size + len(value) + _PAIR_BYTES
                        more = cursor.next()
                        progress(done, total)
        with new.env.begin(new.meta, write=True) as target:
            # The copy must never replay the old file's log. It gets those changes by `catch_up`.
            target.delete(GENERATION_KEY)
            target.delete(BULK_KEY)
        new.env.sync(True)


def catch_up(source: Reader, new: Environment, changed: set[bytes], at_least: int) -> bool:
    """Move some of the `changed` keys, and some of the log, to the copy. True once it is level."""
    with new.env.begin(new.data, write=True) as new_txn:
        target = LmdbWriter(new, new_txn, Clock())
        count = size = 0
        while changed and (count < at_least or size < _STEP_BYTES):
            key = changed.pop()
            if (value := source.get(key)) is None:
                new_txn.delete(key)
            else:
                new_txn.put(key, value)
            count, size = count + 1, size + len(value or b"") + _PAIR_BYTES
        entries = source.read_log(target.log_head(), at_least + _STEP_BYTES // _PAIR_BYTES)
        target.logged = [(topic, payload) for _, topic, payload in entries]
        target.trim_log(source.log_floor())
        target.write_log()
        return not changed and target.log_head() == source.log_head()
