"""Finding checkpoints, and making LangGraph's tuples of them."""

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph._layout import Entry
from threadd.integrations.langgraph._thread import Thread


def config_of(thread_id: str, namespace: str, id: str) -> RunnableConfig:
    place = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    return {"configurable": place}


def namespace_of(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""


async def find(thread: Thread, namespace: str, id: str | None) -> Entry | None:
    """The checkpoint with this id, or without one the newest."""
    if id:
        start, end = layout.checkpoint(namespace, id), layout.upper_bound(namespace, id)
        entries = layout.entries(await thread.scan(b"", start=start, end=end))
    else:
        entries = await page(thread, namespace, None, 2)
    return entries[0] if entries else None


async def page(thread: Thread, namespace: str, end: bytes | None, records: int) -> list[Entry]:
    """The newest checkpoints below a key: at least one, if there is any."""
    while True:
        found = await thread.scan(layout.checkpoints(namespace), end=end, limit=records)
        if len(found) < records:
            return layout.entries(found)
        cut_short = layout.owner(found[-1].key)
        if entries := layout.entries(r for r in found if layout.owner(r.key) != cut_short):
            return entries
        records *= 8


async def matching(thread: Thread, entries: list[Entry], filter: dict[str, object]) -> list[Entry]:
    if not filter:
        return entries
    described = zip(entries, await thread.decode([e.row.metadata for e in entries]), strict=True)
    return [
        entry
        for entry, metadata in described
        if all(metadata.get(key) == wanted for key, wanted in filter.items())
    ]


async def tuple_of(thread: Thread, entry: Entry) -> CheckpointTuple:
    row, writes = entry
    roots = [row.metadata, *row.values.values(), *(write.value for write in writes)]
    metadata, *values = await thread.decode(roots)
    checkpoint = thread.checkpoint(row)
    checkpoint["channel_values"] = dict(zip(row.values, values, strict=False))
    written = values[len(row.values) :]
    return CheckpointTuple(
        config_of(thread.id, row.namespace, row.id),
        checkpoint,
        metadata,
        config_of(thread.id, row.namespace, row.parent) if row.parent else None,
        [(w.task_id, w.channel, value) for w, value in zip(writes, written, strict=True)],
    )
