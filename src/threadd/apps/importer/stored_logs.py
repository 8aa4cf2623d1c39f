"""Reads a log again from the lines that its thread keeps."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from threadd import v1
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.history import History
from threadd.apps.importer.job import Job
from threadd.common.errors import InvalidInput
from threadd.formats import files
from threadd.formats.files import Conversation, Origin, logs, values
from threadd.formats.files.model import Record, StreamFormat
from threadd.formats.messages import fields

_SHARED = "fork"


def read(format: str, turns: Iterable[v1.Turn], origin: Origin) -> Conversation | None:
    """Its problems were reported when the lines were first imported."""
    return _read(format, _lines(format, turns), origin)


def forks_in_wait(destination: Destination, thread_id: str, job: Job) -> Iterator[Conversation]:
    """The thread's descendants that only point into their source's file, each before its own."""
    format = job.conversation.format
    family = destination.family(thread_id) if _starts_file(format) else []
    depth = None
    for member in family:
        if member.id == thread_id:
            depth = member.lineage.depth
        elif depth is not None:
            if member.lineage.depth <= depth:
                return
            fork = read(format, destination.read(member).stored, job.origin)
            if fork and fork.base and fork.id == member.id:
                yield fork


def _starts_file(name: str) -> Callable[[Any, str], bool] | None:
    """The format's `starts_file`, if its threads can have lines in several files."""
    format = files.FORMATS.get(name)
    return format.starts_file if isinstance(format, StreamFormat) else None


def whole(job: Job, history: History, destination: Destination) -> Conversation:
    """The job's conversation, with the lines of its thread that are in other files.

    Totals, rollbacks and compactions reach from one file into the next, so they are read as one.
    Its `base` stays set if the lines that it shares with its source are not to be had.
    """
    own = job.conversation
    # A redacted line would get another id, and be stored twice.
    if any(turn.redacted and turn.id not in own.lines for turn in history.stored):
        return replace(own, base=None)
    joined = _with_other_files(own, history, job.origin)
    if joined.base:
        joined = _with_base(joined, history, destination, job.origin)
    return joined if joined is own else replace(joined, lines=own.lines)


def _with_other_files(own: Conversation, history: History, origin: Origin) -> Conversation:
    if not (starts_file := _starts_file(own.format)):
        return own
    others = _lines(own.format, (turn for turn in history.stored if turn.id not in own.lines))
    if not any(starts_file(each.value, own.id) for each in _records(others)):
        return own
    earlier = [turn for turn in others if _time(turn) <= _time(own.turns[0])]
    later = [turn for turn in others if _time(turn) > _time(own.turns[0])]
    joined = read(own.format, [*earlier, *own.turns, *later], origin) or own
    return replace(joined, memory=None if later else joined.memory)


def _with_base(
    own: Conversation, history: History, destination: Destination, origin: Origin
) -> Conversation:
    """Put the source's lines after the header, as implied turns that cost nothing."""
    header, *rest = _lines(own.format, own.turns)
    shared = list(filter(_is_shared, history.stored))
    if not (shared := shared or _from_source(own, destination)):
        return own
    joined = _read(own.format, [header, *shared, *rest], origin) or own
    for turn in _lines(own.format, joined.turns)[1 : len(shared) + 1]:
        turn.metadata[logs.IMPLIED] = _SHARED
        turn.ClearField("usage")
        joined.charges.pop(turn.id, None)
    return replace(joined, base=None)


def _from_source(fork: Conversation, destination: Destination) -> list[v1.Turn]:
    if not (fork.base and (source := destination.find(fork.base[0]))):
        return []
    stored = (turn for turn in destination.read(source).stored if turn.native.format == fork.format)
    lines = [turn for turn in stored if _time(turn) <= _time(fork.turns[0])]
    header = _read(fork.format, lines[:1], Origin())
    if header and header.base and not any(map(_is_shared, lines)):
        return []  # The source is itself still without its source's lines.
    # A source that has gone back has numbered some lines twice.
    ends = (each.line for each in _records(lines) if fork.base[1](each.value))
    return lines[: max(ends, default=0)]


def _read(format: str, lines: list[v1.Turn], origin: Origin) -> Conversation | None:
    results = files.read(_records(lines), origin, format)
    return next((result for result in results if isinstance(result, Conversation)), None)


def _lines(format: str, turns: Iterable[v1.Turn]) -> list[v1.Turn]:
    return [t for t in turns if t.native.format == format and logs.IMPLIED not in t.metadata]


def _records(lines: list[v1.Turn]) -> Iterator[Record]:
    for number, turn in enumerate(lines, 1):
        with suppress(InvalidInput):
            yield Record(number, fields.as_object(values.record_of(turn)), turn.native.data)


def _is_shared(turn: v1.Turn) -> bool:
    return turn.metadata.get(logs.IMPLIED) == _SHARED


def _time(turn: v1.Turn) -> int:
    return turn.created_at.ToNanoseconds()
