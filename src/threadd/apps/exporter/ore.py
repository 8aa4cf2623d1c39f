"""Exports a thread as the `ID.json` file of ore, an agent framework."""

from collections.abc import Iterator

from threadd.apps.exporter.source import Source, line, put, put_times
from threadd.formats.files.ore import NAME
from threadd.formats.files.ore_turns import TurnWriter


def write(source: Source) -> Iterator[bytes]:
    thread = source.thread
    record = source.rest(NAME) or {
        "id": thread.id,
        "created_at": thread.created_at.ToJsonString(),
        "updated_at": thread.updated_at.ToJsonString(),
        "metadata": {},
        "turns": [],
    }
    put_times(record, thread, "created_at", "updated_at")
    put(record, "metadata", (record.get("metadata") or {}) | dict(sorted(thread.metadata.items())))
    writer = TurnWriter(source.file)
    put(record, "turns", [written for turn in source.turns for written in writer.turns(turn)])
    source.left_out(writer.lost, "of its parts, for which ore has no kind")
    yield line(record)
