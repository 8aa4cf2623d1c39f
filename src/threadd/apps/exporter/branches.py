"""Puts a tree of messages together again, whose other branches were imported as forks."""

from typing import Any

from threadd.apps.exporter.source import Source
from threadd.formats.files import values
from threadd.formats.messages.fields import Json


def in_file_order(source: Source, own: list[Json], order: Any, id_key: str) -> list[Json]:
    """The thread's messages, with those of its branches if it is the thread that was imported.

    `order` lists the ids as the file had them. It is empty for a file that had no tree.
    """
    if not (isinstance(order, list) and order and source.is_original):
        return own
    found = {values.label(message, id_key): message for message in own}
    if not found.keys() >= set(map(str, order)):
        for turn in source.branch_turns():
            if turn.native.format == source.imported_as:
                message = values.record_of(turn)
                found.setdefault(values.label(message, id_key), message)
    listed = [found.pop(id) for id in map(str, order) if id in found]
    return listed + [message for message in own if values.label(message, id_key) in found]
