"""File-system chores that engines share."""

import contextlib
import errno
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from threadd.common import atomic
from threadd.common.errors import Error, Reason, failure

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def make_directory(path: Path) -> None:
    """Create a private directory, and its parents, so that they survive a power loss."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        atomic.sync(path.parent)


def lock_directory(path: Path) -> int:
    """Claim a directory until the returned descriptor is closed or the process dies."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise Error(f"another daemon is using the store in {path}; stop it first") from None
    return descriptor


def size_of(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.stat(os.path.join(parent, name)).st_size
    return total


def can_grow(file: Path) -> bool:
    """Whether quotas and limits on file sizes let the file grow. A temporary file is tried."""
    try:
        with tempfile.TemporaryFile(dir=file.parent) as probe:
            os.pwrite(probe.fileno(), b"\0", file.stat().st_size)
    except OSError as error:
        return error.errno not in NO_ROOM
    return True


def disk_full() -> Error:
    return failure(
        Reason.DISK_FULL,
        "the store's disk is full, so this write was refused; free some space, or delete threads",
    )


@contextlib.contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise disk_full() from None
        raise
