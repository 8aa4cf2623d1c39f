"""A bulk commit: a worker process puts one huge write into LMDB, while small writes go on.

The worker commits the write-ahead log's records so far, and the huge write's keys. Later records
share no key with it, since it holds its locks meanwhile. Its entries in the change log must follow
theirs, so the worker leaves those under BULK_KEY, with the number of records that it took. The
next checkpoint places them.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from threadd.daemon.storage import keys
from threadd.daemon.storage.clock import Clock
from threadd.daemon.storage.engine import Progress
from threadd.daemon.storage.lane import UNGUARDED, Guard
from threadd.daemon.storage.lmdb.environment import (
    BULK_KEY,
    GENERATION_KEY,
    Environment,
    open_in_worker,
)
from threadd.daemon.storage.lmdb.transaction import LmdbWriter

_COUNT_BYTES = 8


def commit(
    _: Progress,
    directory: Path,
    map_bytes: int,
    pending: tuple[bytes, list[bytes]],
    data_records: list[bytes],
    log_record: bytes,
) -> None:
    """The worker's job. `pending` is the write-ahead log's generation, and its records."""
    tables, (generation, records) = open_in_worker(directory, readonly=False), pending
    tables.env.set_mapsize(map_bytes)  # The daemon could not read a file that outgrew its map.
    with tables.env, tables.env.begin(tables.data, write=True) as txn:
        # Another generation means that the daemon died, and a new one has taken over.
        if txn.get(GENERATION_KEY, db=tables.meta) == generation:
            for record in chain(records, data_records):
                LmdbWriter(tables, txn, Clock()).replay(record)
            txn.put(BULK_KEY, keys.number(len(records)) + log_record, db=tables.meta)


def is_committed(tables: Environment) -> bool:
    """Whether a bulk commit has happened since the last checkpoint."""
    with tables.env.begin(tables.meta, buffers=True) as txn:
        return txn.get(BULK_KEY) is not None


def unapplied(
    tables: Environment,
    txn: Any,
    generation: bytes,
    records: Sequence[bytes],
    guard: Guard = UNGUARDED,
) -> Iterator[bytes]:
    """The records that LMDB's view lacks, in order. `records` may grow while the guard rests."""
    note = bytes(txn.get(BULK_KEY, b"", db=tables.meta))
    # Another generation means that a checkpoint has succeeded since, even if it reported an error.
    if txn.get(GENERATION_KEY, db=tables.meta) == generation:
        for record in islice(records, keys.parse_number(note), None):
            yield record
            guard.rest()
    if note:
        yield note[_COUNT_BYTES:]
