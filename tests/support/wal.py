"""Daemons whose writes stay in the write-ahead log, so that no test races the checkpoint timer."""

from support.daemons import patched

from threadd.daemon.storage import keys
from threadd.daemon.storage.lmdb.snapshots import read_snapshot
from threadd.testing import Daemon

_NO_TIMER = """
import os, resource
from threadd.daemon.storage.lmdb import database, writes
writes._CHECKPOINT_SECONDS = 3600
if size := os.environ.get("LARGEST_FILE"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), resource.RLIM_INFINITY))
"""
LOW_DISK = "database._LOW_DISK_BYTES = 2**62"


def daemon_without_timer(directory, setting=""):
    """A daemon, yet to be started, that checkpoints only when it must.

    LARGEST_FILE in its `env` makes it start on a full disk. `setting` is Python that it runs first.
    """
    return patched(Daemon(directory / "home"), directory, _NO_TIMER + setting)


def turns_in_lmdb(daemon):
    """How many turns the last checkpoint holds."""
    with read_snapshot(daemon.home / "store") as txn:
        return sum(1 for _ in txn.scan(keys.TURN))
