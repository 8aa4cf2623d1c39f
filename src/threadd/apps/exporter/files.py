"""Where an export goes."""

import gzip
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import zstandard

from threadd.common.atomic import AtomicFile
from threadd.formats.files.names import file_stem


class FileNames:
    """A name for each thread id that stays in its folder, and differs in any letter case too."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def stem(self, thread_id: str) -> str:
        stem = file_stem(thread_id, distinct=file_stem(thread_id).lower() in self._taken)
        self._taken.add(stem.lower())
        return stem


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the path's place once it is whole; packed if the name says so."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file, _packed(file, path.suffix) as packed:
            yield packed
        return
    try:
        new = AtomicFile(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with new:
        with _packed(new.file, path.suffix) as packed:
            yield packed
        new.commit()


def _packed(file: IO[bytes], suffix: str) -> AbstractContextManager[Any]:
    match suffix.lower():
        case ".gz":
            return gzip.GzipFile("", "wb", 6, file, mtime=0)
        case ".zst":
            return zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
    return nullcontext(file)
