"""The intermediate form of a history while a request is built, and the repairs made to it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from threadd import v1
from threadd.formats.messages.fields import Json


class Fix(StrEnum):
    """The kinds of repair. docs/guides/context.md describes each; none is renamed."""

    UNANSWERED_CALL = "unanswered_call"
    ORPHAN_RESULT = "orphan_result"
    MOVED_RESULT = "moved_result"
    CALL_ID = "call_id"
    TOOL_NAME = "tool_name"
    INVALID_ARGUMENTS = "invalid_arguments"
    UNSIGNED_CALL = "unsigned_call"
    FOREIGN_REASONING = "foreign_reasoning"
    DANGLING_REASONING = "dangling_reasoning"
    EMPTY_TEXT = "empty_text"
    EMPTY_TURN = "empty_turn"
    BROKEN_TEXT = "broken_text"
    TRAILING_SPACE = "trailing_space"
    MOVED_SYSTEM = "moved_system"
    OPENING_TURN = "opening_turn"
    MISSING_ARTIFACT = "missing_artifact"
    UNSUPPORTED_MEDIA = "unsupported_media"
    MOVED_MEDIA = "moved_media"
    UNSUPPORTED_PART = "unsupported_part"
    RESHAPED = "reshaped"
    STALE_REASONING = "stale_reasoning"
    UNPAIRED_PART = "unpaired_part"
    LATER_RESULT = "later_result"
    CACHE_MARK = "cache_mark"
    CLOSING_TURN = "closing_turn"
    MEDIA_TYPE = "media_type"
    CONVERTED_IMAGE = "converted_image"
    DROPPED_MEDIA = "dropped_media"
    STALE_CITATION = "stale_citation"
    EXPIRED_SYSTEM = "expired_system"


@dataclass(frozen=True)
class Options:
    """How a request is written, and what its turns alone do not show."""

    # Write each turn in the same way however the thread goes on, where there is a choice.
    stable: bool = False
    # Add a user message if the assistant would speak last.
    end_with_user: bool = False
    # The lifetime of the cache marks to place for Anthropic. If it is empty, none are placed.
    cache: str = ""
    # The seq of the last summary that is kept like the system prompt, or 0.
    summary: int = 0
    # Replies before this seq were written under a request that began differently.
    changed_at: int = 0
    # By seq, the name of the request that a reply answered, if the reply recorded that.
    windows: Mapping[int, str] = field(default_factory=dict)
    # The seq and call id of each result that came late, so that its call may not be sent.
    late: Collection[tuple[int, str]] = ()


class Repairs:
    """What was changed, by turn."""

    def __init__(self, changed_at: int = 0) -> None:
        self._by_seq: dict[int, list[v1.Repair]] = {}
        self.changed_at = changed_at

    def note_change(self, seq: int) -> None:
        """Note that since the turn `seq` came, some turn before it is sent differently."""
        self.changed_at = max(self.changed_at, seq)

    def add(self, seq: int, kind: Fix, detail: str) -> None:
        self._by_seq.setdefault(seq, []).append(v1.Repair(seq=seq, kind=kind, detail=detail))

    def reshaped(self, seq: int) -> None:
        """Note that a native message was changed, unless another repair already says why."""
        if seq not in self._by_seq:
            self.add(seq, Fix.RESHAPED, "the message was not valid in a request as it stood")

    def checked(self, sources: Iterable["Message"], written: Json) -> Json:
        """Return `written`, and note a repair for each native source that differs from it."""
        for message in sources:
            if message.native is not None and message.native != written:
                self.reshaped(message.seq)
        return written

    def in_order(self) -> list[v1.Repair]:
        return [repair for seq in sorted(self._by_seq) for repair in self._by_seq[seq]]


@dataclass(eq=False, slots=True)
class Piece:
    """One part of a turn. `part` belongs to the caller, so it is replaced and never changed."""

    seq: int
    part: v1.Part
    # The JSON that the part came from, if that is in the asked format and may be sent.
    own: Json | None = None
    # A call's first result, or a result's call.
    partner: "Piece | None" = None
    # Whether a call's latest result said that more will follow.
    is_running: bool = False
    # Whether a result came after the call's first, or after a further reply.
    is_late: bool = False

    @property
    def kind(self) -> str | None:
        kind: str | None = self.part.WhichOneof("kind")
        return kind

    @property
    def call(self) -> v1.ToolCall:
        """The call that this piece makes or answers."""
        answers = self.partner if self.kind == "tool_result" else None
        return (answers or self).part.tool_call


@dataclass(eq=False, slots=True)
class Message:
    """A turn, or some of its parts. Only a `tool` message holds tool results."""

    seq: int
    role: str
    pieces: list[Piece]
    # The whole turn, if it came in the asked format.
    native: Json | None = None
    # How many turns, events aside, came before its own. A gap shows that one was left out.
    place: int = 0
    # Whether it is a system message that holds only until the next user message.
    expires: bool = False

    def of_kind(self, kind: str) -> list[Piece]:
        return [piece for piece in self.pieces if piece.kind == kind]


@dataclass(eq=False, slots=True)
class Step:
    """A reply, in one or more messages, and its calls' first results; or any other one message."""

    messages: list[Message]
    results: list[Message] = field(default_factory=list)

    @property
    def role(self) -> str:
        return self.messages[0].role

    @property
    def calls(self) -> list[Piece]:
        return [piece for piece in pieces_of(self.messages) if piece.kind == "tool_call"]

    def remove(self, is_unwanted: Callable[[Piece], bool]) -> list[Piece]:
        """Take pieces out of the messages, and with them each message that they leave empty."""
        removed: list[Piece] = []
        kept = []
        for message in self.messages:
            if unwanted := [piece for piece in message.pieces if is_unwanted(piece)]:
                message.pieces = [piece for piece in message.pieces if not is_unwanted(piece)]
                removed += unwanted
            if message.pieces or not unwanted:
                kept.append(message)
        self.messages = kept
        return removed

    def grouped(self) -> list[list[Message]]:
        """The messages, in groups to be sent as one each, so that all calls are in the last."""
        if all(message.native is None for message in self.messages):
            return [self.messages]
        for index, message in enumerate(self.messages):
            if message.of_kind("tool_call"):
                return [*([before] for before in self.messages[:index]), self.messages[index:]]
        return [[message] for message in self.messages]


def pieces_of(messages: Iterable[Message]) -> Iterator[Piece]:
    return (piece for message in messages for piece in message.pieces)


@dataclass(frozen=True)
class Dialect:
    """What one format allows in a request, and how it is written."""

    # Pairs each part of a native message with the JSON to send, or returns None to rebuild it.
    adopt: Callable[[Json, v1.Turn], list[Piece] | None]
    # Whether it takes this image or file in a message with this role.
    takes_media: Callable[[v1.Media, str], bool]
    # Whether a call in this format may keep its id, given whether an earlier reply used it.
    keeps_id: Callable[[str, bool], bool]
    write: Callable[[list[Step], Options, Repairs], Json]
    # Whether reasoning can be rebuilt from its text and signature.
    rebuilds_reasoning: bool = False
    # Whether a call may have further results after its first.
    takes_later_results: bool = False
    # Whether a reply of reasoning alone is sent.
    takes_bare_reasoning: bool = True
    # Whether its writer deals with the system messages that expire.
    takes_directives: bool = False
    # The longest call id that it takes.
    longest_id: int = 64
