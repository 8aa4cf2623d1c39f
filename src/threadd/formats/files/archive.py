"""threadd's own archive: a header line, one JSON line for each Dump entry, and a trailer line."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import json_format

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import quoted
from threadd.common.limits import MIB
from threadd.formats.files.model import (
    Archived,
    Item,
    Origin,
    Problem,
    Record,
    Result,
    StreamFormat,
)

NAME = "threadd"
VERSION = 1

_FIRST, _LAST = "threadd_archive", "threadd_archive_end"
# The entries of a user, app or namespace are yielded in pieces, since their size is unbounded.
_PIECE_BYTES = 4 * MIB
_MAX_CAUSE_LENGTH = 200


def write(entries: Iterable[v1.Entry]) -> Iterator[bytes]:
    yield _line({_FIRST: VERSION})
    count = 0
    for entry in entries:
        count += 1
        yield _line(json_format.MessageToDict(entry, preserving_proto_field_name=True))
    yield _line({_LAST: count})


def recognizes(record: Any) -> bool:
    return isinstance(record, dict) and _FIRST in record


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    """Yield each piece of a file, and each owner with its entries. Skip incomplete threads."""
    reader = _Reader()
    for item in items:
        if isinstance(item, Problem):
            yield item
        elif recognizes(item.value) and item.value[_FIRST] != VERSION:
            version = quoted(str(item.value[_FIRST]))
            yield Problem(item.line, f"the archive has version {version}; use a newer threadd")
            return
        else:
            yield from reader.take(item)
    yield from reader.abandon()
    if reader.is_open:
        yield Problem(0, "the archive is cut short: its last line is missing")


def _line(value: Any) -> bytes:
    return jsontext.dumps_plain(value, sort_keys=True).encode() + b"\n"


class _Reader:
    def __init__(self) -> None:
        self.is_open = False
        self._owner: Archived | None = None
        # The entries read in the archive and in the current owner, and the bytes not yet yielded.
        self._total = self._count = self._bytes = 0

    def take(self, record: Record) -> Iterator[Result]:
        value = record.value
        if recognizes(value) or (isinstance(value, dict) and _LAST in value):
            yield from self.abandon()
            if _LAST in value and value[_LAST] != self._total:
                yield Problem(record.line, "the archive has lost lines, or gained some")
            elif _FIRST in value and self.is_open:
                yield Problem(record.line, "the archive before this line is cut short")
            self.is_open, self._total = _FIRST in value, 0
            return
        self._total += 1
        try:
            entry = json_format.ParseDict(value, v1.Entry())
        except (json_format.Error, TypeError, ValueError, ArithmeticError, SystemError) as error:
            cause = (
                str(error).partition("\n")[0].replace("Failed to parse ", "")[:_MAX_CAUSE_LENGTH]
            )
            yield Problem(record.line, f"the record is no entry of an archive: {cause}")
        else:
            yield from self._add(entry, record)

    def abandon(self) -> Iterator[Problem]:
        if owner := self._owner:
            self._owner = None
            thread = owner.header.thread.thread
            subject = f"thread {quoted(thread.id)}" if thread.id else "a user, app or namespace"
            yield Problem(owner.line, f"{subject} lacks some of its lines")

    def _add(self, entry: v1.Entry, record: Record) -> Iterator[Result]:
        kind, owner = entry.WhichOneof("kind"), self._owner
        if kind == "file":
            yield Archived(entry, line=record.line)
        elif kind in ("thread", "scope"):
            yield from self.abandon()
            self._owner, self._count, self._bytes = Archived(entry, line=record.line), 0, 0
        elif kind is None:
            yield Problem(record.line, "the record is no entry of an archive: it is empty")
        elif owner is None:
            if kind == "end":
                yield Problem(record.line, "what ends here lacks its first line")
        elif kind != "end":
            owner.entries.append(entry)
            self._count += 1
            self._bytes += len(record.data)
            if owner.header.HasField("scope") and self._bytes > _PIECE_BYTES:
                self._owner, self._bytes = Archived(owner.header, line=owner.line), 0
                yield owner
        elif entry.end == self._count:
            self._owner = None
            yield owner
        else:
            yield from self.abandon()


FORMAT = StreamFormat(NAME, recognizes, read)
