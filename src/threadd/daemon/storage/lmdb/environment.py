"""Opening the LMDB file, and the tables in it."""

import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import lmdb

from threadd.common import atomic
from threadd.common.errors import Error, Reason, failure
from threadd.daemon.storage import disk
from threadd.daemon.storage.engine import FORMAT_VERSION
from threadd.daemon.storage.lmdb.wal import WAL_FILE
from threadd.daemon.workers import process

DATA_FILE, LOCK_FILE = "data.mdb", "lock.mdb"
# The keys of the table `meta`.
FORMAT_KEY, ID_KEY = b"format", b"id"
FLOOR_KEY = b"floor"  # The change log holds every entry after this position.
GENERATION_KEY = b"wal"  # The write-ahead log's records of this generation are not in LMDB yet.
BULK_KEY = b"bulk"  # What is left to do of a bulk commit. bulk.py describes it.

_TABLES = (b"meta", b"data", b"log", b"topics")
# The map reserves address space, not disk. The file grows only as it fills.
_MAP_BYTES = 2**40
_SMALLEST_MAP_BYTES = 2**26
_LOCK_BYTES = 8192
# These are made only once the data file is durable, so a crash in its creation leaves neither.
_LATER_FILES = ("artifacts", WAL_FILE)


@dataclass(frozen=True)
class Environment:
    env: lmdb.Environment
    meta: lmdb._Database
    data: lmdb._Database  # everything in keys.py
    log: lmdb._Database  # position: the topic's length, the topic, the payload
    topics: lmdb._Database  # topic, position
    id: bytes = b""
    # The write-ahead log's generation when the file was opened.
    generation: bytes = b""

    @property
    def all(self) -> list[lmdb._Database]:
        return [self.meta, self.data, self.log, self.topics]


def open_environment(directory: Path, *, sync: bool = True) -> Environment:
    """Without `sync` it is a copy that one process writes at a time, so it has no lock file."""
    file = directory / DATA_FILE
    is_new = not file.exists() or not file.stat().st_size
    try:
        if is_new:
            _refuse_lost_file(file)
        else:
            _refuse_unknown_format(directory)
        if sync:
            _allocate_lock_file(directory / LOCK_FILE)
        tables = _open_tables(_map(directory, sync=sync))
    except lmdb.Error as error:
        if not lacked_room(error, directory):
            raise failure(
                Reason.DAMAGED, f"cannot open the store in {directory}: {error}"
            ) from None
        if is_new:
            file.unlink(missing_ok=True)  # Half of its header would look like damage next time.
        raise disk.disk_full() from None
    atomic.sync(directory)
    return tables


def lacked_room(error: lmdb.Error, directory: Path) -> bool:
    """LMDB reports a write that a full disk cut short as an I/O error."""
    is_named = any(os.strerror(code) in str(error) for code in disk.NO_ROOM)
    is_cut_short = os.strerror(errno.EIO) in str(error) and not shutil.disk_usage(directory).free
    return is_named or is_cut_short or isinstance(error, lmdb.DiskError)


def open_in_worker(directory: Path, *, readonly: bool = True) -> Environment:
    """Open the store as of its last checkpoint, in a process other than the daemon's."""
    env = _map(directory, readonly=readonly)
    meta, data, log, topics = (env.open_db(name, create=False) for name in _TABLES)
    return Environment(env, meta, data, log, topics)


def _open_tables(env: lmdb.Environment) -> Environment:
    try:
        with env.begin(write=True) as txn:
            meta, data, log, topics = (env.open_db(name, txn) for name in _TABLES)
            txn.put(FORMAT_KEY, b"%d" % FORMAT_VERSION, overwrite=False, db=meta)
            txn.put(ID_KEY, os.urandom(8), overwrite=False, db=meta)
            store_id, generation = (txn.get(key, b"", db=meta) for key in (ID_KEY, GENERATION_KEY))
    except lmdb.Error:
        env.close()
        raise
    return Environment(env, meta, data, log, topics, bytes(store_id), bytes(generation))


def _allocate_lock_file(file: Path) -> None:
    """LMDB would map a sparse file, and on a full disk touching that kills the process."""
    if not file.exists() or not file.stat().st_size:
        with disk.naming_a_full_disk():
            try:
                file.write_bytes(bytes(_LOCK_BYTES))
            except OSError:
                file.unlink(missing_ok=True)
                raise


def _map(directory: Path, *, sync: bool = True, readonly: bool = False) -> lmdb.Environment:
    size = _MAP_BYTES
    while True:
        try:
            return lmdb.open(
                str(directory),
                size,
                readonly=readonly,
                sync=sync,
                lock=sync,
                max_dbs=len(_TABLES),
                mode=0o700,
            )
        except lmdb.MemoryError:
            # The process's address space is limited. The engine grows the map when it must.
            size //= 4
            if size < _SMALLEST_MAP_BYTES:
                raise


def _refuse_lost_file(file: Path) -> None:
    """An empty store in the place of a lost one would hide the loss, and drop its log's writes."""
    directory = file.parent
    if others := [name for name in _LATER_FILES if (directory / name).exists()]:
        raise failure(
            Reason.DAMAGED,
            f"{file} is {'empty' if file.exists() else 'missing'}, though {directory / others[0]}"
            f" shows that a store was here. Nothing was changed. Put the file back; or move"
            f" {directory} away, and then restore a backup or start a new store",
        )


def _refuse_truncated_file(file: Path, full_size: int) -> None:
    """Reading a page that was cut off kills the reader, so another process tries to read them all.

    The size alone proves nothing, because a sound file may lack free pages at its end.
    """
    size = file.stat().st_size
    if size < full_size and not process.succeeds(_read_all, file.parent):
        raise failure(
            Reason.DAMAGED,
            f"{file} is cut short, at {size:,} of {full_size:,} bytes; restore a backup",
        )


def _read_all(directory: Path) -> None:
    tables = open_in_worker(directory)
    with tables.env.begin() as txn:
        for table in tables.all:
            for _ in txn.cursor(table):
                pass


def _refuse_unknown_format(directory: Path) -> None:
    """Check the format without writing even a lock file, so that a newer store stays untouched."""
    file = directory / DATA_FILE
    with lmdb.open(str(directory), readonly=True, lock=False, max_dbs=1) as env:
        if not env.stat()["entries"]:
            return _refuse_lost_file(file)
        _refuse_truncated_file(file, (env.info()["last_pgno"] + 1) * env.stat()["psize"])
        try:
            meta = env.open_db(_TABLES[0], create=False)
        except lmdb.NotFoundError:
            raise Error(f"{file} is an LMDB file, but not a threadd store") from None
        with env.begin() as txn:
            version = int(bytes(txn.get(FORMAT_KEY, b"0", db=meta)))
    if version > FORMAT_VERSION:
        raise Error(
            f"the store in {directory} has format {version}, and this threadd reads up to"
            f" {FORMAT_VERSION}; upgrade threadd. The store was not changed"
        )
