"""Exports a thread as the `ID.json` file of ore, an agent framework."""

from collections.abc import Iterator

from threadd.apps.exporter import branches
from threadd.apps.exporter.source import Source, line, put, put_times
from threadd.formats.files.ore import NAME
from threadd.formats.files.ore_turns import TurnWriter, is_node
from threadd.formats.messages.fields import Json


def write(source: Source) -> Iterator[bytes]:
    """In the shape that the thread was imported from, or else the older one."""
    if any(map(is_node, source.turns)):
        yield from write_tree(source)
        return
    thread = source.thread
    record = source.rest(NAME) or {
        "id": thread.id,
        "created_at": thread.created_at.ToJsonString(),
        "updated_at": thread.updated_at.ToJsonString(),
        "metadata": {},
        "turns": [],
    }
    put_times(record, thread, "created_at", "updated_at")
    writer = TurnWriter(source.file)
    put(record, "turns", [written for turn in source.turns for written in writer.turns(turn)])
    yield _finished(record, source, writer)


def write_tree(source: Source) -> Iterator[bytes]:
    """In the current shape."""
    writer = TurnWriter(source.file)
    record, nodes = source.rest(NAME) or {"id": source.thread.id}, writer.tree(source.turns)
    put(record, "current_tip", nodes[-1]["id"] if nodes else "")
    record["turns"] = branches.in_file_order(source, nodes, record.get("turns"), "id")
    yield _finished(record, source, writer)


def _finished(record: Json, source: Source, writer: TurnWriter) -> bytes:
    pairs = dict(sorted(source.thread.metadata.items()))
    put(record, "metadata", (record.get("metadata") or {}) | pairs)
    source.left_out(writer.lost, "of its parts, for which ore has no kind")
    return line(record)
