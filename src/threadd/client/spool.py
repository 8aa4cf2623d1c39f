"""Writes that wait on disk for the daemon, and outlive the program that made them."""

import fcntl
import hashlib
import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.client.transport import Target
from threadd.common import atomic
from threadd.common.errors import Error
from threadd.common.home import lock_directory
from threadd.common.request_ids import new_request_id


class Spool:
    """One program's pending writes: a directory that it keeps locked, with a file for each.

    An unlocked directory is an orphan whose program has exited, and any program may deliver it.
    """

    def __init__(self, cache: Path, targets: Sequence[Target]) -> None:
        self._cache = cache
        addresses = ",".join(sorted(target.address for target in targets))
        destination = f"{addresses}\0{targets[0].namespace}".encode()
        self._prefix = hashlib.sha256(destination).hexdigest()[:16]
        self._directory = cache / "pending" / f"{self._prefix}-{new_request_id()}"
        self._numbers = itertools.count()
        with self._translate_errors():
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._directory.parent.mkdir(mode=0o700, exist_ok=True)
            # Lock the directory under a hidden name first, so that it never looks like an orphan.
            unnamed = self._directory.with_name(f".{self._directory.name}")
            unnamed.mkdir(mode=0o700)
            self._lock = os.open(unnamed, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            unnamed.rename(self._directory)

    def add(self, write: v1.Write) -> None:
        path = self._directory / f"{next(self._numbers):012}.write"
        with self._translate_errors():
            draft = path.with_suffix(".partial")
            atomic.write(path, write.SerializeToString(), draft, durable=False)

    def own(self) -> list[Path]:
        """This program's writes, oldest first."""
        return _writes_in(self._directory)

    def orphaned(self) -> Generator[Path]:
        """Yield the writes of exited programs, oldest first, holding each directory's lock."""
        for directory in sorted(self._directory.parent.glob(f"{self._prefix}-*")):
            lock = lock_directory(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError, NotADirectoryError, BlockingIOError), lock:
                yield from _writes_in(directory)
                _remove_if_done(directory)

    def reject(self, path: Path) -> Path:
        """Move a write that the daemon refused out of the queue, and return its new path."""
        kept = self._cache / "rejected" / f"{path.parent.name}-{path.name}"
        kept.parent.mkdir(mode=0o700, exist_ok=True)
        return path.rename(kept)

    def close(self) -> None:
        _remove_if_done(self._directory)
        os.close(self._lock)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"cannot keep messages in {self._cache}: {error.strerror}") from None


def load_write(path: Path) -> v1.Write:
    """The write in a file; an empty one if the file is damaged."""
    try:
        return v1.Write.FromString(path.read_bytes())
    except DecodeError:
        return v1.Write()


def _writes_in(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.write"))


def _remove_if_done(directory: Path) -> None:
    with suppress(OSError):  # rmdir fails if writes remain
        for partial in directory.glob("*.partial"):
            partial.unlink()
        directory.rmdir()
