"""Where an export goes."""

import gzip
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import zstandard

_LONGEST_STEM = 200


class FileNames:
    """A name for each thread id that stays in its folder, and differs in any letter case too."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def stem(self, thread_id: str) -> str:
        # Neither hidden, nor like an option.
        stem = re.sub(r"^[.-]", lambda found: f"%{ord(found[0]):02X}", quote(thread_id, safe=""))
        if len(stem) > _LONGEST_STEM or stem.lower() in self._taken:
            # `quote` leaves no plus sign.
            stem = f"{stem[:_LONGEST_STEM]}+{hashlib.sha256(thread_id.encode()).hexdigest()[:16]}"
        self._taken.add(stem.lower())
        return stem


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the path's place once it is whole; packed if the name says so."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file, _packed(file, path.suffix) as packed:
            yield packed
        return
    target = path.resolve()
    try:
        descriptor, partial = tempfile.mkstemp(".partial", ".threadd-", target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb") as file:
            with _packed(file, path.suffix) as packed:
                yield packed
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, target)
    finally:
        Path(partial).unlink(missing_ok=True)


def _packed(file: IO[bytes], suffix: str) -> AbstractContextManager[Any]:
    match suffix.lower():
        case ".gz":
            return gzip.GzipFile("", "wb", 6, file, mtime=0)
        case ".zst":
            return zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
    return nullcontext(file)
