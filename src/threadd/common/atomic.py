"""Atomic file writes: the data goes to a draft file, which is then renamed over the target."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import MIB

# A large file is synced in steps, because one long sync would delay the commits of a daemon that
# uses the same disk.
_SYNC_BYTES = 4 * MIB


def sync(path: Path) -> None:
    """Make a file's content, or a directory's names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_descriptor(descriptor: int, *, data_only: bool = False) -> None:
    """`data_only` leaves out the file's times, which would cost a second write to the disk."""
    if sys.platform == "darwin":
        # On macOS, fsync leaves the data in the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    elif data_only:
        os.fdatasync(descriptor)
    else:
        os.fsync(descriptor)


def write(path: Path, data: bytes, draft: Path, *, durable: bool = True) -> None:
    """Replace `path` with `data`. Unless it is `durable`, a power loss may undo or empty it."""
    with AtomicFile(path, draft) as new:
        new.file.write(data)
        new.commit(durable=durable)


class AtomicFile:
    """Write to `file`, then `commit`. Leaving the block without a commit discards the draft.

    `draft` must be on the file system of `path`. By default it is a new file beside `path`, which
    only its owner may read.
    """

    def __init__(self, path: Path, draft: Path | None = None) -> None:
        if draft is None:
            descriptor, name = tempfile.mkstemp(".partial", ".threadd-", path.parent)
            self.file, draft = os.fdopen(descriptor, "wb"), Path(name)
        else:
            self.file = draft.open("wb")
        self.path, self._draft = path, draft

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Closing retries a failed write, whose error was already raised.
            self.file.close()
        self._draft.unlink(missing_ok=True)

    def commit(
        self, *, durable: bool = True, before_rename: Callable[[], object] = lambda: None
    ) -> None:
        self.file.flush()
        if durable:
            sync_descriptor(self.file.fileno())
        before_rename()
        self._draft.replace(self.path)
        if durable:
            sync(self.path.parent)


class NewFile(AtomicFile):
    """A large file at a path that the user gave. Failures are threadd errors that name the path."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given, self._unsynced = path, 0
        target = Path(os.path.realpath(path))
        with self._translate_errors():
            if target.exists() and not target.is_file():
                raise InvalidInput(f"{path} is not a regular file; name a file to write")
            super().__init__(target)

    def write(self, data: bytes) -> None:
        with self._translate_errors():
            self._unsynced += self.file.write(data)
            if self._unsynced >= _SYNC_BYTES:
                sync_descriptor(self.file.fileno())
                self._unsynced = 0

    def keep(self, path: Path) -> None:
        """Commit the file as `path`, which need not be the name that it was opened for."""
        self.path = path
        with self._translate_errors():
            self.commit()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"cannot write {self._given}: {error.strerror}") from None
