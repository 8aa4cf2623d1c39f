"""The types that the file readers take and return."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from threadd import v1
from threadd.common.limits import MIB
from threadd.formats.messages.fields import Json

# The default bound on one record. A few kilobytes of compressed data can hold one of gigabytes.
MAX_RECORD_BYTES = 256 * MIB
OUT_OF_MEMORY = "the record needs more memory than there is"


def too_large(max_bytes: int) -> str:
    return f"the record is larger than {max_bytes:,} bytes; --max-record-bytes raises that limit"


@dataclass(frozen=True)
class Record:
    """One JSON value of a file: a line, an element of its array, or the whole."""

    line: int
    value: Any
    # The value's original text, in UTF-8 and without a line end.
    data: bytes = b""


@dataclass(frozen=True)
class Problem:
    """Something that could not be read. Line 0 stands for the whole file."""

    line: int
    cause: str
    # True if this is a last line that is still being written, which is no failure.
    unfinished: bool = False


class NeedsWholeFile(Exception):
    """A log's new records cannot be understood without the earlier ones."""


@dataclass(frozen=True)
class Earlier:
    """What is known of the records before a log's tail, when only the tail is read."""

    # The `Conversation.memory` of the reading that ended where the tail starts.
    memory: Json
    # The time of the last turn before the tail, and the latest time of any.
    time: int
    latest: int
    # Asks the store whether the thread has a turn with this id.
    has_turn: Callable[[str], bool]


@dataclass(frozen=True)
class Origin:
    """What a reader may need besides a record: the file's name and its attachments."""

    name: str = ""
    # Returns the name and bytes of the nearby file whose name starts with the given id.
    attachment: Callable[[str], tuple[str, bytes] | None] = lambda _: None
    # The record that is being read, as written.
    text: bytes = b""
    # Returns the bytes at a path relative to the file's folder, if there is such a file.
    nearby: Callable[[str], bytes | None] = lambda _: None
    # Returns the names in a folder that is given in the same way, in order.
    listing: Callable[[str], list[str]] = lambda _: []
    # Set if the records are only a log's tail.
    earlier: Earlier | None = None


@dataclass(frozen=True)
class Charge:
    """Names a billed call, so that it is counted once however many files repeat it."""

    # Equal in every file that has the call.
    key: str
    # Whether the file shows that it took the call over from another.
    is_copy: bool = False
    # False if two calls may have one key by chance. A call that is not known to be a copy then
    # repeats only one of a related thread, with the same witness: a digest of what led to it.
    is_unique: bool = True
    witness: str = ""


@dataclass
class Conversation:
    """A thread as its source has it. Every turn has an id that is the same at each reading."""

    format: str
    turns: list[v1.Turn]
    # Empty if the source has none.
    id: str = ""
    fields: v1.ThreadFields = field(default_factory=v1.ThreadFields)
    state: Json = field(default_factory=dict)
    # The rest of the source's record, kept so that an export can restore it.
    rest: Json = field(default_factory=dict)
    # Nanoseconds since 1970; 0 if unknown.
    created: int = 0
    updated: int = 0
    # The total usage, for a source that does not give it for each turn.
    usage: v1.Usage | None = None
    lineage: v1.Lineage | None = None
    # The id of the last turn that a fork took from its source. It corrects `lineage.at`.
    fork_point: str = ""
    # For a log that only points into its source's: that thread's id, and a test for the record
    # after which this one goes on.
    base: tuple[str, Callable[[Any], bool]] | None = None
    # For a source whose usage another file may repeat: by turn id, what the turn's usage paid for.
    charges: dict[str, Charge] = field(default_factory=dict)
    # What the source has and the reader could not use, such as "usage". The user is told.
    unread: set[str] = field(default_factory=set)
    # The other paths through a tree of messages, each from the root.
    branches: list[list[v1.Turn]] = field(default_factory=list)
    # Whether the order of the turns comes from their parents, rather than from the file.
    is_tree: bool = False
    # In a log, a turn's id covers only that record. Otherwise it covers all earlier turns too.
    is_log: bool = False
    # Whether the tool removes from its log what the user undoes, instead of marking it.
    drops_undone: bool = False
    # What a log's reader needs to go on with later records: plain JSON, of a size that does not
    # follow the file's. With None, the file is read whole each time.
    memory: Json | None = None
    # The line on which the conversation starts and, for a log, each turn's line by id.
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
    # For a log whose thread can span files: whether a record starts a file of the given thread.
    starts_file: Callable[[Any, str], bool] | None = None


Format = DocumentFormat | StreamFormat
