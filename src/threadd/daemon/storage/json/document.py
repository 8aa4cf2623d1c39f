"""Renders and parses the JSON file of one thread.

The top level is in the format of ore (see `formats/files/ore.py`), which is readable but lossy. The
key `threadd` adds the thread's archive entries, from which it can be restored exactly.
"""

import hashlib
import io
from typing import Any

from google.protobuf import json_format

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats import files
from threadd.formats.files import values
from threadd.formats.files.model import Problem, Record
from threadd.formats.files.ore_turns import TurnWriter, is_node
from threadd.formats.messages.fields import Json

EXTRA = "threadd"
VERSION = 1


def render(namespace: str, entries: list[v1.Entry]) -> bytes:
    thread, contents = entries[0].thread.thread, file_contents(entries)

    def media(artifact_id: str) -> v1.Media:
        artifact, content = contents[artifact_id]
        return v1.Media(inline=content, media_type=artifact.media_type)

    writer = TurnWriter(media)
    turns = [entry.turn.turn for entry in entries if entry.HasField("turn")]
    record: Json = {
        "id": thread.id,
        "created_at": thread.created_at.ToJsonString(),
        "updated_at": thread.updated_at.ToJsonString(),
        "metadata": dict(sorted(thread.metadata.items())),
    }
    # The version of ore that wrote a tree would read a list as empty.
    if any(map(is_node, turns)):
        nodes = writer.tree(turns)
        record |= {"current_tip": nodes[-1]["id"], "turns": nodes}
    else:
        record["turns"] = [written for turn in turns for written in _as_ore(writer, turn)]
    text = _indented(record)
    extra = {"version": VERSION, "namespace": namespace, "ore_sha256": digest(text)}
    lines = [json_format.MessageToDict(each, preserving_proto_field_name=True) for each in entries]
    return _joined(text, extra | {"entries": lines})


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def parse(data: bytes) -> Json:
    """The file's one JSON object, in whatever encoding an editor saved it."""
    match list(files.split(io.BufferedReader(io.BytesIO(data)))):
        case [Record(value=dict() as record)]:
            return record
        case [*items] if problems := [item for item in items if isinstance(item, Problem)]:
            raise InvalidInput(f"line {problems[0].line}: {problems[0].cause}")
    raise InvalidInput("it does not hold one JSON object")


def normalized(record: Json) -> bytes:
    """The file as threadd would write it, whatever encoding and spacing it was saved with."""
    extra = record.get(EXTRA)
    if isinstance(extra, dict) and isinstance(extra.get("entries"), list):
        return _joined(_indented(ore_part(record)), extra)
    return _indented(record)


def ore_part(record: Json) -> Json:
    """The part that ore reads."""
    return {key: value for key, value in record.items() if key != EXTRA}


def namespace_of(record: Json) -> str:
    return values.label(record.get(EXTRA), "namespace")


def entries_of(record: Json) -> list[v1.Entry] | None:
    """The archive entries. None if there are none, or if ore's part was edited and so wins."""
    extra = record.get(EXTRA)
    if not isinstance(extra, dict):
        return None
    if extra.get("version") != VERSION:
        raise InvalidInput(f"it has version {quoted(str(extra.get('version')))}; upgrade threadd")
    if extra.get("ore_sha256") != digest(_indented(ore_part(record))):
        return None
    try:
        entries = [json_format.ParseDict(line, v1.Entry()) for line in extra["entries"]]
    except (json_format.Error, KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise InvalidInput(f"its entries cannot be read: {quoted(str(error))}") from None
    owned = sum(entry.WhichOneof("kind") != "file" for entry in entries[1:-1])
    if not (entries and entries[0].HasField("thread") and entries[-1] == v1.Entry(end=owned)):
        raise InvalidInput("some of its entries are missing")
    return entries


def file_contents(entries: list[v1.Entry]) -> dict[str, tuple[v1.Artifact, bytes]]:
    pieces: dict[str, list[v1.ArchivedFile]] = {}
    for entry in entries:
        if entry.HasField("file"):
            pieces.setdefault(entry.file.artifact.id, []).append(entry.file)
    return {id: (run[0].artifact, b"".join(p.data for p in run)) for id, run in pieces.items()}


def _as_ore(writer: TurnWriter, turn: v1.Turn) -> list[Json]:
    try:
        return writer.turns(turn)
    except InvalidInput:  # A turn may claim ore's format and not be in it. The entries keep it.
        return []


def _indented(record: Json) -> bytes:
    return _encoded(jsontext.formatted(record, indent=2) + "\n")


def _joined(text: bytes, extra: Json) -> bytes:
    """Add `extra` to the JSON text with one entry a line, to keep the file and its diffs short."""
    head = _line({key: value for key, value in extra.items() if key != "entries"})[:-1]
    lines = ",\n    ".join(map(_line, extra["entries"]))
    tail = f',\n  "{EXTRA}": {head},"entries":[\n    {lines}\n  ]}}\n}}\n'
    return text.removesuffix(b"\n}\n") + _encoded(tail)


def _line(value: Any) -> str:
    return jsontext.dumps_plain(value, sort_keys=True, default=float)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # This escapes a lone surrogate as JSON does.
