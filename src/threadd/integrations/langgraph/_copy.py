"""Copying checkpoints through the interface that every saver has."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    CheckpointTuple,
    TranscriptConflictError,
)
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

from threadd import Conflict, Reason, v1
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph import _write as writing
from threadd.integrations.langgraph._link import Link
from threadd.integrations.langgraph._read import config_of, namespace_of
from threadd.integrations.langgraph._thread import Thread

Saver = BaseCheckpointSaver[Any]


async def places_in(
    link: Link, saver: Saver, thread_id: str | None
) -> dict[str, list[tuple[str, str]]]:
    """The id and namespace of each thread's checkpoints, without their large values."""
    config: RunnableConfig | None = None
    if thread_id is not None:
        config = {"configurable": {"thread_id": thread_id}}
    if link.blocking:
        configs = [saved.config for saved in saver.list(config)]
    else:
        configs = [saved.config async for saved in saver.alist(config)]
    places: dict[str, list[tuple[str, str]]] = {}
    for found in configs:
        place = found["configurable"]["checkpoint_id"], namespace_of(found)
        places.setdefault(found["configurable"]["thread_id"], []).append(place)
    return places


async def copy_thread(saver: Saver, source: Thread, target: Thread) -> None:
    request = v1.CreateForkRequest(source_id=source.id, id=target.id, with_records=True)
    try:
        await source.attempt(lambda: source.link.call(request))
    except Conflict as error:
        if error.reason != Reason.THREAD_EXISTS:
            raise
        for places in (await places_in(source.link, saver, source.id)).values():
            await copy(saver, source.id, places, target)


async def copy(source: Saver, thread_id: str, places: list[tuple[str, str]], target: Thread) -> int:
    copied: set[tuple[str, str]] = set()
    for id, namespace in sorted(places):
        config = config_of(thread_id, namespace, id)
        if saved := await target.link.invoke(source, "get_tuple", config):
            parent = saved.parent_config["configurable"] if saved.parent_config else {}
            orphaned = bool(parent) and (parent["checkpoint_id"], namespace) not in copied
            await _copy_checkpoint(source, saved, orphaned, target)
            copied.add((id, namespace))
    return len(copied)


async def _copy_checkpoint(
    source: Saver, saved: CheckpointTuple, orphaned: bool, target: Thread
) -> None:
    config, checkpoint, metadata, parent_config, pending = saved
    target.time = Timestamp()
    target.time.FromDatetime(datetime.fromisoformat(checkpoint["ts"]))
    inherited = {}
    if orphaned and (channels := deltas.channels_in(metadata)):
        inherited = await target.link.invoke(
            source, "get_delta_channel_history", config=config, channels=channels
        )
    seeds = [history.get("seed") for history in inherited.values()]
    for value in (*checkpoint["channel_values"].values(), *seeds):
        if isinstance(value, _TranscriptRef):
            transcript = await target.link.invoke(
                source, "get_transcript", config=config, ref=value
            )
            await _copy_transcript(transcript, namespace_of(config), target)
    parent = parent_config or config_of(target.id, namespace_of(config), "")
    await writing.put(target, parent, checkpoint, metadata, {}, inherited)
    await writing.put_writes(target, config, _with_task_paths(pending or []))


async def _copy_transcript(transcript: _Transcript, namespace: str, target: Thread) -> None:
    id, entries, _ = transcript

    async def step() -> None:
        edit, stored = target.edit(), await transcripts.load(target, namespace, id)
        held = await target.decode(stored.ids[: len(entries)])
        if held != [entry.message_id for entry in entries[: len(held)]]:
            raise TranscriptConflictError(f"transcript {id} has since grown apart from its source")
        if (new := entries[len(held) :]) or not stored.version:
            transcripts.save(edit, namespace, id, transcripts.extended(edit, stored, new))
            await target.commit(edit)

    await target.attempt(step, create=True)


def _with_task_paths(
    pending: Sequence[tuple[str, str, Any]],
) -> list[tuple[str, str, int, str, Any]]:
    """Savers do not return a task's path, so make up paths that keep the order of the writes."""
    paths: dict[str, str] = {}
    counts: Counter[str] = Counter()
    placed = []
    for task_id, channel, value in pending:
        path = paths.setdefault(task_id, f"{len(paths):08}")
        placed.append((path, task_id, counts[task_id], channel, value))
        counts[task_id] += channel not in WRITES_IDX_MAP
    return placed
