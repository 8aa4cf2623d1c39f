"""Starts a run with the turns that the graph lacks: other programs', or all those of a fork.

Reading the newest checkpoint adds them to its messages, and writes nothing. The config that comes
with it says how many turns were read. LangGraph hands that config back with the run's first
checkpoint, and the saver then stores the checkpoint that the run started from as the run saw it.
"""

from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
)
from langgraph.checkpoint.base.id import uuid6

from threadd import NotFound, v1
from threadd.integrations._replaces import visible
from threadd.integrations.langgraph import _marks as marks
from threadd.integrations.langgraph import _projection as projection
from threadd.integrations.langgraph import _read as reading
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Row
from threadd.integrations.langgraph._messages import key_of, keys_in, messages_of
from threadd.integrations.langgraph._thread import Thread
from threadd.integrations.langgraph._turns import turn_of

# The config's key for "ID COUNT". LangGraph copies no key with this prefix into metadata.
_ADOPTED = "__threadd_turns"
_CHECKPOINT_FORMAT = 4
_FIRST_VERSION = f"{1:032}"


async def get_tuple(thread: Thread, config: RunnableConfig) -> CheckpointTuple | None:
    namespace, id = reading.namespace_of(config), get_checkpoint_id(config)
    count = _adopted_count(config)
    adopts = bool(thread.channel and not namespace and (count or not id))

    async def step() -> CheckpointTuple | None:
        if (entry := await reading.find(thread, namespace, id)) is None:
            return None
        saved = await reading.tuple_of(thread, entry)
        if adopts and (count or await _may_lack_turns(thread, entry.row)):
            turns = await _turns(thread, count)
            if (messages := await _messages(thread, thread.edit(), entry.row, turns)) is not None:
                return _holding(saved, thread, messages, len(turns))
        return saved

    if (saved := await thread.attempt(step)) or not adopts or thread.is_missing:
        return saved
    turns = await _turns(thread, count)
    if not (messages := _all_messages(turns)):
        return None
    checkpoint = _first_checkpoint(id or str(uuid6(clock_seq=-2)))
    place = reading.config_of(thread.id, "", checkpoint["id"])
    saved = CheckpointTuple(place, checkpoint, _first_metadata(), None, [])
    return _holding(saved, thread, messages, len(turns))


async def keep(thread: Thread, config: RunnableConfig) -> None:
    """Store the adopted messages in the config's checkpoint, if `get_tuple` gave it any."""
    id, count, channel = get_checkpoint_id(config), _adopted_count(config), thread.channel
    if not (id and count and channel):
        return

    async def step() -> None:
        edit, turns = thread.edit(), await _turns(thread, count)
        if entry := await reading.find(thread, "", id):
            row, checkpoint = entry.row, thread.checkpoint(entry.row)
            messages = await _messages(thread, edit, row, turns)
        else:
            row = Row("", id, None, ("", b""), edit.encoder.encode(_first_metadata()), {})
            checkpoint, messages = _first_checkpoint(id), _all_messages(turns)
        if messages is not None:
            checkpoint["channel_versions"].setdefault(channel, _FIRST_VERSION)
            digests = edit.encoder.digests(messages)
            values = row.values | {channel: edit.encoder.conversation(digests)}
            row = row._replace(rest=thread.serde.dumps_typed(checkpoint), values=values)
            # The new messages have turns already, which the mark alone would not reveal.
            thread.known.latest = (await projection.read_latest(thread))._replace(mark=None)
            await projection.store(thread, edit, row, digests)
            thread.known.replayed = None

    await thread.attempt(step, create=True)


def _adopted_count(config: RunnableConfig) -> int:
    id, _, count = config["configurable"].get(_ADOPTED, "").rpartition(" ")
    return int(count) if id and id == get_checkpoint_id(config) else 0


def _holding(
    saved: CheckpointTuple, thread: Thread, messages: list[Any], count: int
) -> CheckpointTuple:
    channel = thread.channel or ""
    saved.checkpoint["channel_values"][channel] = messages
    saved.checkpoint["channel_versions"].setdefault(channel, _FIRST_VERSION)
    saved.config["configurable"][_ADOPTED] = f"{saved.checkpoint['id']} {count}"
    return saved


async def _may_lack_turns(thread: Thread, row: Row) -> bool:
    """This needs no call while the head is the one that the saver last saw."""
    latest = thread.known.latest
    if latest is None or latest.head != thread.head or latest.id != row.id:
        latest = thread.known.latest = await projection.read_latest(thread)
    return latest.id == row.id and not marks.is_complete(latest.mark)


async def _turns(thread: Thread, count: int) -> list[v1.Turn]:
    try:
        return (await thread.turns(view="VIEW_PARTS"))[1][: count or None]
    except NotFound:
        return []


def _all_messages(turns: Sequence[v1.Turn]) -> list[BaseMessage]:
    return [message for *_, turn in visible(turns, marks.is_own) for message in messages_of(turn)]


async def _messages(
    thread: Thread, edit: Edit, row: Row, turns: Sequence[v1.Turn]
) -> list[Any] | None:
    """The checkpoint's messages as other programs' turns change them, or None if they do not."""
    held = await thread.decode(await projection.digests_in(thread, edit, row), edit)
    if held and not any(isinstance(message, BaseMessage) for message in held):
        return None  # The graph's nodes expect something other than LangChain's messages.
    keys = [key_of(turn_of(message)) for message in held]
    known, shown = set(keys), set[Hashable]()
    # Each new message goes before the held one whose turn follows it, or else last.
    before: dict[Hashable, list[BaseMessage]] = {}
    new: list[BaseMessage] = []
    for *_, turn in visible(turns, marks.is_own):
        if found := [key for key in keys_in(turn, known) if key in known]:
            shown.update(found)
            before.setdefault(found[0], []).extend(new)
            new = []
        elif not marks.is_own(turn):
            new += messages_of(turn)
    # A held message whose turn is gone altogether was truncated, and stays in the graph.
    replaced: set[Hashable] = set()
    if any(turn.HasField("replaces") and not marks.is_own(turn) for turn in turns):
        replaced = {key for turn in turns for key in keys_in(turn, known)} - shown
    if _awaits_results(held) and not (new and isinstance(new[0], ToolMessage)):
        new = []
    messages = []
    for key, message in zip(keys, held, strict=True):
        messages += [*before.pop(key, []), *([] if key in replaced else [message])]
    return None if not new and messages == held else messages + new


def _awaits_results(messages: Sequence[Any]) -> bool:
    """Whether the list ends in a call that has no result yet, so that no message may follow."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            return any(call["id"] not in answered for call in calls)
        answered.add(message.tool_call_id)
    return False


def _first_checkpoint(id: str) -> Checkpoint:
    return Checkpoint(
        v=_CHECKPOINT_FORMAT,
        id=id,
        ts=datetime.now(UTC).isoformat(),
        channel_values={},
        channel_versions={},
        versions_seen={},
        updated_channels=None,
    )


def _first_metadata() -> CheckpointMetadata:
    return {"source": "update", "step": -1, "parents": {}}
