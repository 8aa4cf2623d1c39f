"""A file that gets its name only when it is whole and durable."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import MIB

# One sync of a large file would hold up the commits of a daemon on the same disk.
_SYNC_BYTES = 4 * MIB


class NewFile:
    """Only its owner may read it. Until `keep`, a file that has the name stays as it is."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = path
        self.path = Path(os.path.realpath(path))
        with self._naming_the_file():
            if self.path.exists() and not self.path.is_file():
                raise InvalidInput(f"{path} is not a regular file; name a file to write")
            descriptor, name = tempfile.mkstemp(".partial", ".threadd-", self.path.parent)
        self._descriptor, self._partial = descriptor, Path(name)
        self._unsynced = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        self._partial.unlink(missing_ok=True)

    def write(self, data: bytes) -> None:
        with self._naming_the_file():
            while data:
                written = os.write(self._descriptor, data)
                data, self._unsynced = data[written:], self._unsynced + written
            if self._unsynced >= _SYNC_BYTES:
                os.fsync(self._descriptor)
                self._unsynced = 0

    def keep(self, path: Path) -> None:
        with self._naming_the_file():
            os.fsync(self._descriptor)
            self._partial.replace(path)
            directory = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"cannot write {self._given}: {error.strerror}") from None
