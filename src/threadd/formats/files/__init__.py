"""Readers of the files in which other programs keep conversations.

To add a format, write a module with a `DocumentFormat` or a `StreamFormat`, and list it in
`FORMATS`. Detection, `--format` and the list in messages follow from that.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import (
    archive,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    kodelet,
    message_lists,
    openai_agents,
    ore,
    records,
    sharegpt,
    tools,
    values,
)
from threadd.formats.files.model import (
    MAX_RECORD_BYTES,
    Archived,
    Conversation,
    DocumentFormat,
    Format,
    Item,
    Origin,
    Problem,
    Record,
    Result,
    StreamFormat,
)

__all__ = [
    "A_KNOWN_FORMAT",
    "FORMATS",
    "MAX_RECORD_BYTES",
    "Archived",
    "Conversation",
    "Origin",
    "Problem",
    "UnknownFormat",
    "read",
    "split",
    "values",
]

F = TypeVar("F", bound=Format)

# The first format that recognizes a record reads it, so the most specific come first.
_FORMATS: list[Format] = [
    archive.FORMAT,
    *tools.FORMATS,
    claude_code.FORMAT,
    codex.FORMAT,
    chatgpt.FORMAT,
    claude_ai.FORMAT,
    kodelet.FORMAT,
    openai_agents.FORMAT,
    ore.FORMAT,
    sharegpt.FORMAT,
    *message_lists.FORMATS,
]
FORMATS = {format.name: format for format in _FORMATS}
A_KNOWN_FORMAT = f"a known format ({', '.join(sorted(FORMATS))})"
_DOCUMENTS = [format for format in _FORMATS if isinstance(format, DocumentFormat)]
# How many records may come before the first that shows the format.
_LOOK_AHEAD = 100


class UnknownFormat(InvalidInput):
    """No record shows a known format. `problem` is set if none was even JSON."""

    def __init__(self, head: list[Item]) -> None:
        problems = [item for item in head if isinstance(item, Problem)]
        found = f"line {problems[0].line}: {problems[0].cause}; " if problems else ""
        super().__init__(f"{found}it is not in {A_KNOWN_FORMAT}")
        self.problem = problems[0] if len(problems) == len(head) else None


def split(stream: "io.BufferedReader[Any]", max_bytes: int = MAX_RECORD_BYTES) -> Iterator[Item]:
    """The records of a file of JSON."""
    return records.split(stream, _is_message, max_bytes)


def read(
    items: Iterable[Item], origin: Origin, format: str | None = None, insist: bool = True
) -> Iterator[Result]:
    """The conversations in a file's records, and what could not be read.

    With `insist`, the named format is used even if no record shows any.
    """
    head, shown, items = _look_ahead(iter(items))
    if not head:
        return
    last = head[-1]
    is_message_per_line = not shown and isinstance(last, Record) and _is_message(last.value)
    if not (shown or is_message_per_line or (format and insist)):
        raise UnknownFormat(head)
    chosen = FORMATS[format] if format else shown or FORMATS["openai-chat"]
    if isinstance(chosen, StreamFormat):
        yield from (_finished(result, origin) for result in chosen.read(items, origin))
        return
    for item in _gathered(items) if is_message_per_line else items:
        if isinstance(item, Problem):
            yield item
        else:
            # Detect each record's format again, because one file of message lists can mix formats.
            own = None if format else _detect(item.value, _DOCUMENTS)
            yield _finished(_read_document(own or chosen, item, origin), origin)


def _look_ahead(items: Iterator[Item]) -> tuple[list[Item], Format | None, Iterator[Item]]:
    """Detect the format. Returns the items looked at, the format if found, and all the items."""
    head = []
    shown = None
    for item in islice(items, _LOOK_AHEAD):
        head.append(item)
        if isinstance(item, Record):
            shown = _detect(item.value, _FORMATS)
            if shown or _is_message(item.value):
                break
    return head, shown, chain(head, items)


def _is_message(value: Any) -> bool:
    return message_lists.is_message(value) or sharegpt.is_message(value)


def _detect(value: Any, formats: list[F]) -> F | None:
    return next((format for format in formats if format.recognizes(value)), None)


def _gathered(items: Iterable[Item]) -> Iterator[Item]:
    """Combine a file that has one message a line into a single record."""
    listed = []
    for item in items:
        if isinstance(item, Problem):
            yield item
        elif _is_message(item.value):
            listed.append(item.value)
        else:
            yield Problem(item.line, "the record is no message, unlike the others in the file")
    yield Record(1, listed)


def _read_document(format: DocumentFormat, record: Record, origin: Origin) -> Result:
    try:
        conversation = format.read(record.value, replace(origin, text=record.data))
    except InvalidInput as error:
        name = values.label(record.value, "conversation_id", "uuid", "id")
        return Problem(record.line, f"conversation {quoted(name)}: {error}" if name else str(error))
    conversation.line = record.line
    return conversation


def _finished(result: Result, origin: Origin) -> Result:
    if not isinstance(result, Conversation):
        return result
    # A tail is too little to tell what its session lacks.
    if FORMATS.get(result.format) in tools.FORMATS and not origin.earlier:
        result.unread |= tools.missing(result)
    return _with_times(result)


def _with_times(conversation: Conversation) -> Conversation:
    """Fill in missing times from the nearest known one, so that they do not depend on the clock."""
    known = [
        turn.created_at.ToNanoseconds()
        for turn in conversation.turns
        if turn.HasField("created_at")
    ]
    conversation.created = conversation.created or min(known, default=conversation.updated)
    conversation.updated = conversation.updated or max([conversation.created, *known])
    for path in (conversation.turns, *conversation.branches) if conversation.created else ():
        latest = conversation.created
        for turn in path:
            latest = turn.created_at.ToNanoseconds() or latest
            values.stamp(turn, latest)
    return conversation
