"""Compares the files that a tool has of a session with its thread."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from threadd import v1
from threadd.apps.importer.containers import unpack
from threadd.formats import files
from threadd.formats.files import logs


def are_cut(paths: Iterable[Path], format: str, session_id: str, stored: list[v1.Turn]) -> bool:
    """Whether the files lack messages that the thread's context has, and have no newer one."""
    held = [turn for path in paths for turn in _turns(path, format, session_id)]
    if _absent(held, stored):
        return False
    replaced = [turn.replaces for turn in stored if turn.HasField("replaces")]
    # Some tools remove from their file what the user has undone.
    return any(
        not any(span.first <= turn.seq <= span.last for span in replaced)
        for turn in _absent(stored, held)
    )


def is_message(turn: v1.Turn) -> bool:
    return turn.role != "event" and logs.IMPLIED not in turn.metadata


def _absent(turns: list[v1.Turn], others: list[v1.Turn]) -> list[v1.Turn]:
    """An edited line is stored under another id, and a redacted one with other bytes."""
    ids, lines = {turn.id for turn in others}, {turn.native.data for turn in others}
    return [t for t in filter(is_message, turns) if t.id not in ids and t.native.data not in lines]


def _turns(path: Path, format: str, session_id: str) -> Iterator[v1.Turn]:
    with suppress(OSError), path.open("rb") as stream:
        for file in unpack(str(path), stream, path, files.MAX_RECORD_BYTES, None):
            for result in files.read(file.items, file.origin, format):
                if isinstance(result, files.Conversation) and result.id == session_id:
                    yield from result.turns
