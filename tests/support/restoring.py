"""Restores a backup, as an operator would."""

import shutil

from support.cli import Cli


def restored(daemon, backup):
    """Load the backup into the empty store of a daemon that is not running, and return that."""
    Cli(daemon.home)("restore", backup, *daemon.flags)
    return daemon


def restore_in_place(daemon, backup, flags):
    """Start it afresh on the empty store that `flags` name. Its clients keep their address."""
    daemon.stop()
    assert "Traceback" not in daemon.log, daemon.log
    shutil.rmtree(daemon.home)
    daemon.flags = flags
    restored(daemon, backup).start()
