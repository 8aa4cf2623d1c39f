"""DeltaChannel, whose value is not in a checkpoint but in the writes of its ancestors."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from langgraph.channels.binop import BinaryOperatorAggregate
from langgraph.checkpoint.base import DeltaChannelHistory
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptRef
from langgraph.graph.message import add_messages

from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _read as reading
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Entry, History, Row
from threadd.integrations.langgraph._nodes import Node
from threadd.integrations.langgraph._thread import Thread

_PAGE_RECORDS = 512


class Ancestors:
    """The checkpoints of a namespace, read a page at a time as a walk comes to them."""

    def __init__(self, thread: Thread, namespace: str, entries: Iterable[Entry] = ()) -> None:
        self._thread = thread
        self._namespace = namespace
        self._entries = {entry.row.id: entry for entry in entries}

    async def trace(self, row: Row, channel: str) -> tuple[History, list[Row]]:
        """The channel's history at a checkpoint, and the checkpoints that it comes from."""
        writes: list[tuple[str, Node]] = []
        seed, path = None, {row.id: row}
        while seed is None:
            if row.inherited is not None:
                seed, earlier = row.inherited.get(channel, (None, []))
                writes += reversed(earlier)
                break
            if not row.parent or row.parent in path or not (parent := await self._get(row.parent)):
                break
            row = path[parent.row.id] = parent.row
            writes += ((w.task_id, w.value) for w in parent.writes[::-1] if w.channel == channel)
            seed = row.values.get(channel)
        return History(seed, writes[::-1]), list(path.values())

    async def _get(self, id: str) -> Entry | None:
        if id not in self._entries:
            end = layout.upper_bound(self._namespace, id)
            entries = await reading.page(self._thread, self._namespace, end, _PAGE_RECORDS)
            self._entries.update((entry.row.id, entry) for entry in entries)
        return self._entries.get(id)


async def histories(
    thread: Thread, namespace: str, id: str | None, channels: Sequence[str]
) -> dict[str, DeltaChannelHistory]:
    async def step() -> dict[str, DeltaChannelHistory]:
        if not (entry := await reading.find(thread, namespace, id)):
            return {}
        ancestors, found = Ancestors(thread, namespace), {}
        for channel in channels:
            past, _ = await ancestors.trace(entry.row, channel)
            found[channel] = await _history(thread, channel, past)
        return found

    empty: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
    return await thread.attempt(step) or empty


async def inheritance(thread: Thread, ancestors: Ancestors, row: Row) -> dict[str, History]:
    """The channel histories that a checkpoint must keep when its ancestors are deleted."""
    kept = {}
    for channel in thread.checkpoint(row)["channel_versions"].keys() - row.values.keys():
        past, path = await ancestors.trace(row, channel)
        # A trigger or an input has no value once it is consumed, and needs none.
        if (
            past.seed is None
            or channel in (path[-1].inherited or {})
            or any(
                channel in channels_in(m) for m in await thread.decode([r.metadata for r in path])
            )
            or isinstance((await thread.decode([past.seed]))[0], _DeltaSnapshot)
        ):
            kept[channel] = past
    return kept


def channels_in(metadata: Any) -> list[str]:
    """The DeltaChannels that a checkpoint's metadata names."""
    return list(metadata.get("counters_since_delta_snapshot") or ())


async def messages(thread: Thread, edit: Edit, row: Row, channel: str) -> list[Any]:
    """Replay the channel with `add_messages`, since a saver cannot know the graph's reducer."""
    replayed = thread.known.replayed
    value: Any
    follows = replayed and replayed[0] == row.parent
    if replayed and follows and (parent := await reading.find(thread, "", row.parent)):
        value = replayed[1]
        writes = await thread.decode([w.value for w in parent.writes if w.channel == channel])
    else:
        past, _ = await Ancestors(thread, "").trace(row, channel)
        history = await _history(thread, channel, past, edit)
        value, writes = history.get("seed"), [write for _, _, write in history["writes"]]
        if isinstance(value, _DeltaSnapshot):
            value = value.value
        elif isinstance(value, _TranscriptRef):
            value = [entry.value for entry in (await transcripts.read(thread, "", value)).entries]
    state = BinaryOperatorAggregate[Any](list, add_messages).from_checkpoint(value or [])
    for write in writes:
        with suppress(ValueError, TypeError, KeyError, NotImplementedError):  # skip non-messages
            state.update([write])
    result = list(value) if isinstance(value := state.get(), list) else []
    thread.known.replayed = row.id, result
    return result


async def _history(
    thread: Thread, channel: str, past: History, edit: Edit | None = None
) -> DeltaChannelHistory:
    seeds = [] if past.seed is None else [past.seed]
    values = await thread.decode([*(value for _, value in past.writes), *seeds], edit)
    writes = zip(past.writes, values, strict=False)
    history: DeltaChannelHistory = {"writes": [(task, channel, v) for (task, _), v in writes]}
    if seeds:
        history["seed"] = values[-1]
    return history
