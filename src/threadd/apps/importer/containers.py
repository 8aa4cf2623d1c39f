"""Opens a file by its content: JSON, a database, a compressed file, or a zip of any of these."""

import bz2
import copy
import gzip
import io
import lzma
import os
import posixpath
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import zstandard

from threadd.apps.importer.sources import is_candidate
from threadd.common.limits import KIB, Limits
from threadd.formats import files
from threadd.formats.files import databases
from threadd.formats.files.model import Item, Origin, Problem

_CHUNK = 64 * KIB
# zstd and LZMA expand each input chunk all at once, up to thousands of times, so theirs are small.
_SMALL_CHUNK = 2 * KIB
_MAX_NESTING = 4
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")
# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a name.
_READ_ERRORS = (
    *(OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError, sqlite3.Error),
)

Attachment = Callable[[str], tuple[str, bytes] | None]
_Content = Callable[[], Iterator[bytes]]


@dataclass(frozen=True)
class File:
    """One file's records, which must be read before the next file is asked for."""

    origin: Origin
    items: Iterable[Item]
    is_member: bool = False


def unpack(
    name: str, raw: IO[bytes], path: Path | None, max_bytes: int, seen: set[str] | None = None
) -> Iterator[File]:
    """The files in a stream. `path` is given if the stream is a file that can be opened again.

    `seen` is for a database's sessions, as in `databases.records`.
    """
    origin = Origin(name)
    if path:
        origin = Origin(name, _beside(path.parent), listing=partial(_listing, path.parent))
    return _unpack(origin, _chunks(raw), path, 0, max_bytes, seen)


class _Stream(io.RawIOBase):
    """A stream that ends when its source fails, so that all before the damage is still read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._held = memoryview(b"")
        self.problem: Problem | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer):
            try:
                self._held = self._held or memoryview(next(self._chunks))
            except StopIteration:
                break
            except _READ_ERRORS as error:
                self.problem = _damaged(error)
                break
            taken = min(len(buffer) - filled, len(self._held))
            buffer[filled : filled + taken] = self._held[:taken]
            self._held = self._held[taken:]
            filled += taken
        return filled


def _unpack(
    origin: Origin,
    chunks: Iterator[bytes],
    path: Path | None,
    depth: int,
    max_bytes: int,
    seen: set[str] | None = None,
) -> Iterator[File]:
    source = _Stream(chunks)
    stream = io.BufferedReader(source, _CHUNK)
    start = stream.peek(16)
    try:
        if depth > _MAX_NESTING:
            yield File(origin, [Problem(0, "it is packed too many times over; unpack it first")])
        elif start.startswith(b"\x1f\x8b"):
            yield from _unpack(
                origin, _chunks(gzip.GzipFile(fileobj=stream)), None, depth + 1, max_bytes
            )
        elif start.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
            yield from _unpack(origin, _unzstd(stream), None, depth + 1, max_bytes)
        elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with _on_disk(stream, path) as stored, zipfile.ZipFile(stored) as archive:
                yield from _members(origin.name, archive, depth + 1, max_bytes)
        elif start.startswith(b"SQLite format 3\0"):
            with _on_disk(stream, path) as stored:
                yield File(origin, _rows(stored, max_bytes, seen))
        elif start or not source.problem:
            yield File(origin, files.split(stream, max_bytes))
    except _READ_ERRORS as error:
        source.problem = source.problem or _damaged(error)
    if source.problem:
        yield File(origin, [source.problem])


def _members(name: str, archive: zipfile.ZipFile, depth: int, max_bytes: int) -> Iterator[File]:
    members = archive.infolist()
    attachment = _by_id(
        lambda: ((member.filename, partial(_unzip, archive, member)) for member in members)
    )
    for member in members:
        if is_candidate(member.filename):
            near = partial(_near_member, archive, posixpath.dirname(member.filename))
            origin = Origin(f"{name}/{member.filename}", attachment, nearby=near)
            for file in _unpack(origin, _unzip(archive, member), None, depth, max_bytes):
                yield replace(file, is_member=True)


def _near_member(archive: zipfile.ZipFile, folder: str, relative: str) -> bytes | None:
    with suppress(KeyError, *_READ_ERRORS):
        member = archive.getinfo(posixpath.normpath(posixpath.join(folder, relative)))
        return _at_most(_unzip(archive, member), Limits.max_artifact_bytes)
    return None


def _at_most(chunks: Iterator[bytes], size: int) -> bytes | None:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > size:
            return None
    return bytes(data)


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """zipfile expands all that it reads at once, unless the member is deflated."""
    if member.compress_type != zipfile.ZIP_BZIP2:
        is_deflated = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        with archive.open(member) as opened:
            yield from _chunks(opened, _CHUNK if is_deflated else _SMALL_CHUNK)
        return
    # Even a small chunk of bzip2 can hold gigabytes, so it is read as stored. It has its own CRC.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    with archive.open(stored) as opened, bz2.BZ2File(opened) as expanded:
        yield from _chunks(expanded)


def _rows(path: Path, max_bytes: int, seen: set[str] | None) -> Iterator[Item]:
    try:
        yield from databases.records(path, max_bytes, seen)
    except sqlite3.Error as error:
        yield _damaged(error)


def _chunks(stream: Any, size: int = _CHUNK) -> Iterator[bytes]:
    return iter(partial(stream.read1, size), b"")


def _unzstd(stream: "io.BufferedReader[Any]") -> Iterator[bytes]:
    """Decompress zstd frame by frame, because zstandard's own reader does not report truncation."""
    frame = None
    data = b""
    while data := data or stream.read(_SMALL_CHUNK):
        frame = frame or zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj()
        yield frame.decompress(data)
        data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("the compressed data is cut short")


@contextmanager
def _on_disk(stream: "io.BufferedReader[Any]", path: Path | None) -> Iterator[Path]:
    if path:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="threadd-") as folder:
        with open(copied := Path(folder, "source"), "wb") as file:
            shutil.copyfileobj(stream, file)
        yield copied


def _damaged(error: Exception) -> Problem:
    return Problem(0, f"it cannot be read to its end: {getattr(error, 'strerror', None) or error}")


def _content(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _chunks(file)


def _listing(folder: Path, name: str) -> list[str]:
    with suppress(OSError, ValueError):
        return sorted(os.listdir(folder / name))
    return []


def _beside(folder: Path) -> Attachment:
    return _by_id(
        lambda: (
            (path.name, partial(_content, path))
            for depth in range(3)
            for path in folder.glob("*/" * depth + "file[-_]*")
            if path.is_file() and not path.is_symlink()
        )
    )


def _by_id(listing: Callable[[], Iterable[tuple[str, _Content]]]) -> Attachment:
    """Finds files by the id at the start of their name, listing them only if one is wanted."""

    @cache
    def index() -> dict[str, tuple[str, _Content]]:
        named = ((os.path.basename(path), opener) for path, opener in listing())
        return {id[0]: (name, opener) for name, opener in named if (id := _FILE_ID.match(name))}

    def attachment(file_id: str) -> tuple[str, bytes] | None:
        # If the file cannot be read, the turn keeps its pointer, as if the export lacked the file.
        with suppress(KeyError, *_READ_ERRORS):
            name, opener = index()[file_id]
            if data := _at_most(opener(), Limits.max_artifact_bytes):
                return name.encode(errors="replace").decode(), data
        return None

    return attachment
