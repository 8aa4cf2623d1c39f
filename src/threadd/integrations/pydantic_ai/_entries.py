"""The library's tree of entries, in a history that only grows.

An entry is a turn with its id, and its parent is the entry that is visible before it. To go back to
an entry, an event hides all that came after its turn. That includes the events that hid the entry
itself, so the same step returns to a branch that was left.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby

from pydantic_ai.conversation_store import ConversationEntry
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)

from threadd import v1
from threadd.formats import messages
from threadd.formats.messages.pydantic_ai import NAME
from threadd.integrations._history import prose
from threadd.integrations._replaces import has_result, visible

# This key of a turn's metadata marks the events that go back to an entry.
_BRANCH = "pydantic-ai.branch"
# The library loads a BinaryContent as a subclass for its type, which is not equal to it. This key
# lists the places, among the message's files, of those that were no subclass.
_PLAIN_FILES = "pydantic-ai.plain-files"
# Most providers' models put a datetime in `provider_details["timestamp"]`, which the library loads
# as text. This key says that it was a datetime.
_PROVIDER_TIME = "pydantic-ai.provider-time"


def is_own(turn: v1.Turn) -> bool:
    return _is_message(turn) or _BRANCH in turn.metadata


def id_of(turn: v1.Turn) -> str:
    """Another program's turn may have no id."""
    return turn.id or f"turn-{turn.seq}"


def shown(turns: Sequence[v1.Turn]) -> list[v1.Turn]:
    """The turns of the current branch that the agent is given."""
    return [entry.turn for entry in visible(turns, is_own) if is_shown(entry.turn)]


def is_shown(turn: v1.Turn) -> bool:
    return _is_message(turn) or bool(prose(turn))


def up_to(turns: Sequence[v1.Turn], entry_id: str) -> list[v1.Turn]:
    """The turns of the branch that ends in an entry. Raises LookupError if there is none."""
    events = back_to(turns, entry_id)
    for seq, event in enumerate(events, len(turns) + 1):
        event.seq = seq
    return shown([*turns, *events])


def needed_by(turns: Sequence[v1.Turn], entry_id: str | None) -> Sequence[v1.Turn]:
    """The start of a history that has all of the branch that ends in an entry."""
    return turns[: max(turn.seq for turn in up_to(turns, entry_id))] if entry_id else []


def back_to(turns: Sequence[v1.Turn], entry_id: str | None) -> list[v1.Turn]:
    """The events to append, so that the current branch ends in this entry, or is empty."""
    last = 0
    kept: list[v1.Turn] = []
    if entry_id is not None:
        target = next((turn for turn in turns if id_of(turn) == entry_id), None)
        if target is None:
            raise LookupError(f"the conversation has no entry {entry_id!r}")
        last = target.replaces.last or target.seq
        # What another program made of earlier turns, such as a summary, stays in force.
        kept = [target, *(t for t in turns if 0 < t.replaces.last <= last and not is_own(t))]
    spared = {turn.seq for turn in kept}
    runs = (
        list(run) for stays, run in groupby(turns[last:], lambda t: t.seq in spared) if not stays
    )
    return [
        v1.Turn(role="event", replaces=ends, metadata={_BRANCH: entry_id or ""})
        for run in runs
        for ends in _ranges(run)
    ]


def _ranges(run: list[v1.Turn]) -> Iterator[v1.Range]:
    """Context keeps the results at the start of a range with their call, unless they are all."""
    split = next((n for n, t in enumerate(run) if t.role != "event" and not has_result(t)), 0)
    split *= any(map(has_result, run[:split]))
    for part in filter(None, (run[:split], run[split:])):
        yield v1.Range(first=part[0].seq, last=part[-1].seq)


def turn_of(entry: ConversationEntry, earlier: Sequence[v1.Turn]) -> v1.Turn:
    """A response that is among the `earlier` turns, as in an edited history, is not paid again."""
    message = entry.message
    data = ModelMessagesTypeAdapter.dump_json([message])[1:-1]
    turn = v1.Turn(id=entry.id, native=v1.Native(format=NAME, data=data))
    if plain := [str(n) for n, file in enumerate(_files(message)) if type(file) is BinaryContent]:
        turn.metadata[_PLAIN_FILES] = " ".join(plain)
    if message.timestamp:
        turn.created_at.FromDatetime(message.timestamp)
    else:
        turn.created_at.GetCurrentTime()
    if isinstance(message, ModelResponse):
        turn.processing_ms = max(0, (message.duration or timedelta()) // timedelta(milliseconds=1))
        if isinstance((message.provider_details or {}).get("timestamp"), datetime):
            turn.metadata[_PROVIDER_TIME] = "datetime"
        if any(old.role == "assistant" and old.created_at == turn.created_at for old in earlier):
            turn.MergeFrom(messages.parse(NAME, data))
            turn.ClearField("usage")
    return turn


def entries_of(turns: Sequence[v1.Turn]) -> list[ConversationEntry]:
    """The entries of one branch."""
    # One call parses them all, so that the library shares the instructions that they repeat.
    listed = b",".join(turn.native.data for turn in turns if _is_message(turn))
    own = iter(ModelMessagesTypeAdapter.validate_json(b"[%b]" % listed))
    return [
        ConversationEntry(
            id=id_of(turn),
            parent_id=id_of(turns[index - 1]) if index else None,
            message=_as_saved(next(own), turn) if _is_message(turn) else _from_prose(turn),
        )
        for index, turn in enumerate(turns)
    ]


def _is_message(turn: v1.Turn) -> bool:
    return turn.native.format == NAME and turn.role != "event"


def _files(message: ModelMessage) -> Iterator[BinaryContent]:
    for part in message.parts:
        content = getattr(part, "content", None)
        items = content if isinstance(content, list | tuple) else [content]
        yield from (item for item in items if isinstance(item, BinaryContent))


def _as_saved(message: ModelMessage, turn: v1.Turn) -> ModelMessage:
    if plain := turn.metadata.get(_PLAIN_FILES, "").split():
        for place, file in enumerate(_files(message)):
            if str(place) in plain:
                file.__class__ = BinaryContent
    if _PROVIDER_TIME in turn.metadata and isinstance(message, ModelResponse):
        details = message.provider_details or {}
        # Redaction may have changed the time, or removed it.
        with suppress(KeyError, ValueError):
            details["timestamp"] = datetime.fromisoformat(details["timestamp"])
    return message


def _from_prose(turn: v1.Turn) -> ModelMessage:
    text, time = prose(turn), turn.created_at.ToDatetime(UTC)
    if turn.role == "assistant":
        return ModelResponse([TextPart(text)], model_name=turn.model or None, timestamp=time)
    kind = SystemPromptPart if turn.role == "system" else UserPromptPart
    return ModelRequest([kind(text, timestamp=time)], timestamp=time)
