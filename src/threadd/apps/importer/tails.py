"""Continues a log from where an earlier import stopped, at a cost that follows its new lines."""

import codecs
import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import IO, Any, NamedTuple

from threadd import v1
from threadd._version import __version__
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.nearby import nearby
from threadd.common import jsontext
from threadd.common.limits import KIB
from threadd.formats import files
from threadd.formats.files import Conversation, Origin, Problem
from threadd.formats.files.model import Earlier, Item, NeedsWholeFile
from threadd.formats.messages.fields import Json

# A file has only grown if this many bytes at its start, and before its bookmark, are the same.
_CHECKED_BYTES = 4 * KIB


class Place(NamedTuple):
    """Where a file's next record starts, and a digest of some bytes before that."""

    offset: int
    line: int
    digest: str


@dataclass(frozen=True)
class Bookmark:
    place: Place
    format: str
    # The thread, and its head when it had all the records up to there.
    thread_id: str
    head: str
    # See `Earlier`.
    memory: Json
    time: int
    latest: int

    @classmethod
    def after(cls, place: Place, read: Conversation, head: str) -> "Bookmark":
        time = read.turns[-1].created_at.ToNanoseconds()
        return cls(place, read.format, read.id, head, read.memory or {}, time, read.updated)

    def dumps(self) -> bytes:
        return jsontext.dumps_plain([__version__, asdict(self)], ensure_ascii=True).encode()

    @classmethod
    def loads(cls, data: bytes | None) -> "Bookmark | None":
        """None if it is damaged, or from a version whose readers may have remembered otherwise."""
        with suppress(KeyError, TypeError, ValueError):
            version, values = jsontext.loads_plain(data or b"")
            if version == __version__:
                return cls(**values | {"place": Place(*values["place"])})
        return None


class Tracked(io.RawIOBase):
    """A stream that knows how far it was read. `path` is empty unless it can be opened again."""

    def __init__(self, raw: IO[bytes], path: str, offset: int = 0, line: int = 1) -> None:
        self._raw: Any = raw
        self.path, self.offset = path, offset
        self._line, self._line_start = line, offset
        # The last item that was taken from the stream.
        self.last: Item | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._raw.read1(len(buffer))
        buffer[: len(data)] = data
        if (end := data.rfind(b"\n")) >= 0:
            self._line += data.count(b"\n")
            self._line_start = self.offset + end + 1
        self.offset += len(data)
        return len(data)

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        for self.last in items:
            yield self.last

    def place(self) -> Place | None:
        """The place after the records that were read, if the file is a plain log in UTF-8."""
        is_unfinished = isinstance(self.last, Problem) and self.last.unfinished
        offset = self._line_start if is_unfinished else self.offset
        with suppress(OSError, NeedsWholeFile), open(self.path, "rb") as file:
            return Place(offset, self._line, _digest(file, offset))
        return None


class Tail(NamedTuple):
    thread: v1.Thread
    # None if the tail has no whole record.
    conversation: Conversation | None
    problems: list[Problem]
    place: Place | None


def read_tail(path: str, mark: Bookmark, destination: Destination, max_bytes: int) -> Tail:
    """Raises NeedsWholeFile, also if the file or its thread has changed in any other way."""
    thread = destination.find(mark.thread_id)
    if thread is None or thread.head != mark.head:
        raise NeedsWholeFile
    earlier = Earlier(
        mark.memory, mark.time, mark.latest, lambda id: destination.seq_of(thread.id, id) > 0
    )
    origin, start = Origin(path, nearby=nearby(path), earlier=earlier), mark.place
    with open(path, "rb") as file:
        if _digest(file, start.offset) != start.digest:
            raise NeedsWholeFile
        source = Tracked(file, path, start.offset, start.line)
        items = source.watch(files.split(io.BufferedReader(source), max_bytes))
        numbered = (replace(item, line=item.line + start.line - 1) for item in items)
        results = list(files.read(numbered, origin, mark.format))
    problems = [result for result in results if isinstance(result, Problem)]
    match [result for result in results if not isinstance(result, Problem)]:
        case []:
            return Tail(thread, None, problems, source.place())
        case [Conversation() as conversation] if conversation.id == thread.id:
            conversation.updated = max(conversation.updated, mark.latest)
            return Tail(thread, conversation, problems, source.place())
    raise NeedsWholeFile


def _digest(file: IO[bytes], offset: int) -> str:
    """This leaves the file at the offset."""
    size = min(offset, _CHECKED_BYTES)
    start = file.read(size)
    file.seek(offset - size)
    end = file.read(size)
    is_lines = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b'{"')
    if len(end) < size or not is_lines:
        raise NeedsWholeFile
    return hashlib.sha256(start + end).hexdigest()
