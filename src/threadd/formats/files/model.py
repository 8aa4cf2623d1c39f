"""What readers take and give."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from threadd import v1
from threadd.formats.messages.fields import Json


@dataclass(frozen=True)
class Record:
    """One JSON value of a file: a line, an element of its array, or the whole."""

    line: int
    value: Any
    # As written, in UTF-8 and without a line end.
    data: bytes = b""


@dataclass(frozen=True)
class Problem:
    """Something that could not be read. Line 0 stands for the whole file."""

    line: int
    cause: str
    # The last line is still being written, which is no failure.
    unfinished: bool = False


@dataclass(frozen=True)
class Origin:
    """The surroundings of a file."""

    name: str = ""
    # The name and bytes of the file beside it whose name starts with the given id.
    attachment: Callable[[str], tuple[str, bytes] | None] = lambda _: None
    # The record that is being read, as written.
    text: bytes = b""


@dataclass
class Conversation:
    """A thread as its source has it. Every turn has an id that is the same at each reading."""

    format: str
    turns: list[v1.Turn]
    # Empty if the source has none.
    id: str = ""
    fields: v1.ThreadFields = field(default_factory=v1.ThreadFields)
    state: Json = field(default_factory=dict)
    # The source's keys that the thread cannot hold, or not in their spelling.
    rest: Json = field(default_factory=dict)
    # Nanoseconds since 1970; 0 if unknown.
    created: int = 0
    updated: int = 0
    # The total of a source that does not count turn by turn.
    usage: v1.Usage | None = None
    lineage: v1.Lineage | None = None
    # The other paths through a tree of messages, each from the root.
    branches: list[list[v1.Turn]] = field(default_factory=list)
    # A log's records stand alone. Otherwise a turn's id also stands for all before it.
    is_log: bool = False
    # Where it starts in its file, and for a log where each turn is, by id.
    line: int = 1
    lines: dict[str, int] = field(default_factory=dict)


@dataclass
class Archived:
    """From threadd's own archive: a piece of a file, or an owner and its entries."""

    header: v1.Entry
    entries: list[v1.Entry] = field(default_factory=list)
    line: int = 1


Item = Record | Problem
Result = Conversation | Archived | Problem


@dataclass(frozen=True)
class DocumentFormat:
    """A format in which each record is a whole conversation."""

    name: str
    recognizes: Callable[[Any], bool]
    # Raises InvalidInput.
    read: Callable[[Any, Origin], Conversation]


@dataclass(frozen=True)
class StreamFormat:
    """A format whose records mean something only together. It passes on the problems it meets."""

    name: str
    recognizes: Callable[[Any], bool]
    read: Callable[[Iterable[Item], Origin], Iterator[Result]]


Format = DocumentFormat | StreamFormat
