"""Reads a log again from the lines that its thread keeps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from threadd import v1
from threadd.apps.importer.history import History
from threadd.apps.importer.job import Job
from threadd.common.errors import InvalidInput
from threadd.formats import files
from threadd.formats.files import Conversation, Origin, logs, values
from threadd.formats.files.model import Record, StreamFormat


def read(format: str, turns: Iterable[v1.Turn], origin: Origin) -> Conversation | None:
    """Its problems were reported when the lines were first imported."""
    results = files.read(_records(format, turns), origin, format)
    return next((result for result in results if isinstance(result, Conversation)), None)


def with_other_files(job: Job, history: History) -> Conversation:
    """The job's conversation, joined with the other files of its thread that were imported.

    Totals, rollbacks and compactions reach from one file into the next, so they are read as one.
    """
    own = job.conversation
    format = files.FORMATS.get(own.format)
    if not (isinstance(format, StreamFormat) and format.starts_file):
        return own
    others = [turn for turn in history.stored if turn.id not in own.lines]
    if not any(format.starts_file(each.value, own.id) for each in _records(own.format, others)):
        return own
    # A redacted line would get another id, and be stored twice.
    if any(turn.redacted for turn in others):
        return own
    start = own.turns[0].created_at.ToNanoseconds()
    earlier = [turn for turn in others if turn.created_at.ToNanoseconds() <= start]
    later = [turn for turn in others if turn.created_at.ToNanoseconds() > start]
    joined = read(own.format, [*earlier, *own.turns, *later], job.origin) or own
    return replace(joined, lines=own.lines, memory=None if later else joined.memory)


def _records(format: str, turns: Iterable[v1.Turn]) -> Iterator[Record]:
    for turn in turns:
        if turn.native.format == format and logs.IMPLIED not in turn.metadata:
            with suppress(InvalidInput):
                yield Record(0, values.record_of(turn), turn.native.data)
