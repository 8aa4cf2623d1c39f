"""The text in turns, fields and records, unescaped, as the rules expect to find it in a file."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.messages.media import media_in
from threadd.formats.redaction import Redactor, records


def of_entry(entry: v1.Entry) -> str:
    """All the text of an archive's entry, unless that is a piece of a file."""
    match entry.WhichOneof("kind"):
        case "thread":
            return of_fields(entry.thread.thread)
        case "turn":
            return of_turn(entry.turn.turn)
        case "enqueued":
            return of_turn(entry.enqueued)
        case "state" | "annotations" as kind:
            return _joined(_pairs(getattr(entry, kind).values))
        case "record":
            return of_bytes(entry.record.record.value)
    return ""


def of_fields(thread: v1.Thread) -> str:
    prose = thread.title, thread.summary, thread.first_message, thread.cwd, *thread.tags
    return _joined([*prose, *_pairs(thread.metadata)])


def of_turn(turn: v1.Turn) -> str:
    lines = [*_pairs(turn.metadata), *_pairs(turn.state_delta), *_bytes(turn.native.data)]
    for part in turn.parts:
        call, result = part.tool_call, part.tool_result
        prose = part.text, part.reasoning.text, result.text
        lines += _lines([*prose, call.arguments, result.structured, part.data.value])
    for media in media_in(turn):
        lines += media.url, of_file(media.inline)
    return _joined(lines)


def of_bytes(data: bytes) -> str:
    """The text in JSON, MessagePack or prose."""
    return _joined(_bytes(data))


def of_file(data: bytes) -> str:
    """Empty unless it is UTF-8."""
    with suppress(UnicodeDecodeError):
        return _joined(_lines(data.decode()))
    return ""


class _Collector(Redactor):
    """Replaces nothing, and so gathers just the strings that Redact would examine."""

    def __init__(self) -> None:
        super().__init__(())
        self.strings: list[str] = []

    def text(self, value: str) -> str:
        self.strings.append(value)
        return value


def _bytes(data: bytes) -> Iterator[str]:
    with suppress(UnicodeDecodeError):
        return _lines(data.decode())
    records.rewrite(data, collector := _Collector())
    return _lines(collector.strings)


def _pairs(values: Mapping[str, str]) -> Iterator[str]:
    return _lines(dict(values))


def _lines(value: Any, key: str = "") -> Iterator[str]:
    """A word keeps its key, because many rules know a secret by the name that it is given."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(InvalidInput):
            value = jsontext.loads(value, "", len(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, key)
    elif text := str(value):
        yield f'"{key}": "{text}"' if key and len(text.split(maxsplit=1)) == 1 else text


def _joined(lines: Iterable[str]) -> str:
    """A turn has most of its text twice, as parts and as native bytes."""
    return "\n".join(dict.fromkeys(lines))
