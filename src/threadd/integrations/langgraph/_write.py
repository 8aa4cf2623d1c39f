"""Storing checkpoints and pending writes."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.types import (
    ERROR,
    INTERRUPT,
    _DeltaSnapshot,
    _TranscriptRef,
    _TranscriptWrite,
)

from threadd.integrations.langgraph import _adoption as adoption
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _projection as projection
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import History, Row, Write
from threadd.integrations.langgraph._nodes import POINTER, WRAPPED, Node
from threadd.integrations.langgraph._read import config_of, namespace_of
from threadd.integrations.langgraph._thread import Thread


async def put(
    thread: Thread,
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: ChannelVersions,
    inherited: Mapping[str, DeltaChannelHistory] | None = None,
) -> RunnableConfig:
    namespace, values = namespace_of(config), checkpoint["channel_values"]
    metadata = get_checkpoint_metadata(config, metadata)
    parent = get_checkpoint_id(config) or None
    rest = thread.serde.dumps_typed({**checkpoint, "channel_values": {}})
    pointing = {k: v for k, v in values.items() if isinstance(v, _TranscriptRef | _TranscriptWrite)}

    async def step() -> None:
        thread.known.deltas.update(deltas.channels_in(metadata))
        edit = thread.edit()
        nodes, lists = _encode(edit, values, thread.channel)
        described = edit.encoder.encode(metadata)
        row = Row(namespace, checkpoint["id"], parent, rest, described, nodes)
        if inherited:
            row = row._replace(inherited={k: _history(edit, past) for k, past in inherited.items()})
        if pointing:
            lists |= await transcripts.write(thread, edit, row, pointing, new_versions)
        if (run_id := metadata.get("run_id")) is not None:
            edit.put(layout.run(run_id), None, if_absent=True)
        await projection.store(thread, edit, row, lists.get(thread.channel or ""))

    _note_user(thread, config, metadata)
    await adoption.keep(thread, config)
    await thread.attempt(step, create=True)
    return config_of(config["configurable"]["thread_id"], namespace, checkpoint["id"])


async def put_writes(
    thread: Thread,
    config: RunnableConfig,
    writes: Sequence[tuple[str, str, int, str, Any]],
    *,
    in_a_run: bool = False,
) -> None:
    """Store writes, given as Write's fields. Only special channels replace an earlier write."""

    async def step() -> None:
        edit = thread.edit()
        for path, task_id, index, channel, value in writes:
            position = WRITES_IDX_MAP.get(channel, index)
            write = Write(path, task_id, position, channel, edit.encoder.encode(value))
            key = write.key(namespace_of(config), config["configurable"]["checkpoint_id"])
            edit.put(key, write, if_absent=position >= 0)
        known, channels = thread.known, {channel for *_, channel, _ in writes}
        # No checkpoint follows an error or an interrupt, and LangGraph waits for a DeltaChannel's
        # writes before it saves one, so buffering these would only delay them.
        followed = in_a_run and channels.isdisjoint([ERROR, INTERRUPT, *known.deltas])
        if not (followed and await known.write_buffer.offer(edit, blocking=thread.link.blocking)):
            await thread.commit(edit)

    if writes:
        _note_user(thread, config, config.get("metadata") or {})
        await thread.attempt(step, create=True)


def _note_user(thread: Thread, config: RunnableConfig, metadata: Mapping[str, Any]) -> None:
    user_id = config["configurable"].get("user_id", metadata.get("user_id"))
    if user_id not in (None, ""):
        thread.fields = thread.fields | {"user": str(user_id)}


def _encode(
    edit: Edit, values: Mapping[str, Any], shown: str | None
) -> tuple[dict[str, Node], dict[str, list[bytes]]]:
    """Each channel's node, and the digests of the messages of the one that is shown."""
    nodes: dict[str, Node] = {}
    lists = {}
    for channel, value in values.items():
        is_snapshot = isinstance(value, _DeltaSnapshot)
        if channel == shown and type(items := value.value if is_snapshot else value) is list:
            lists[channel] = edit.encoder.digests(items)
            node = edit.encoder.conversation(lists[channel])
            nodes[channel] = [WRAPPED, _DeltaSnapshot.__name__, node] if is_snapshot else node
        else:
            nodes[channel] = _node(edit, value)
    return nodes, lists


def _node(edit: Edit, value: Any) -> Node:
    if isinstance(value, _TranscriptRef | _TranscriptWrite):
        return [POINTER, value.transcript_id, value.head]
    return edit.encoder.encode(value)


def _history(edit: Edit, history: DeltaChannelHistory) -> History:
    seed = _node(edit, history["seed"]) if "seed" in history else None
    return History(
        seed, [(task, edit.encoder.encode(value)) for task, _, value in history["writes"]]
    )
