"""Names and writes the files of an export."""

import gzip
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import zstandard

from threadd.common.atomic import AtomicFile
from threadd.formats.files.names import file_stem


def unique_stem(thread_id: str, taken: set[str]) -> str:
    """A safe file name that is unique even on a case-insensitive file system. It joins `taken`."""
    stem = file_stem(thread_id, distinct=file_stem(thread_id).lower() in taken)
    taken.add(stem.lower())
    return stem


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a private file that replaces `path` atomically. A .gz or .zst file is compressed."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file, _compressed(file, path.suffix) as packed:
            yield packed
        return
    try:
        new = AtomicFile(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with new:
        with _compressed(new.file, path.suffix) as packed:
            yield packed
        new.commit()


def _compressed(file: IO[bytes], suffix: str) -> AbstractContextManager[Any]:
    match suffix.lower():
        case ".gz":
            return gzip.GzipFile("", "wb", 6, file, mtime=0)
        case ".zst":
            return zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
    return nullcontext(file)
