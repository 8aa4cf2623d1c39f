"""What the templates need to know about a turn and its parts."""

import re
from typing import Any, NamedTuple

import threadd
from threadd import v1
from threadd.apps.web import formatting
from threadd.common import jsontext
from threadd.common.limits import Limits

# The image types that are safe to show inline. SVG is left out because it can hold scripts.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp")
# The arguments that best say what a call does, as coding agents name them.
KEY_ARGUMENTS = ("command", "cmd", "file_path", "pattern", "query", "path", "url", "description")
FILE_CONTENT = ("content", "old_string", "new_string", "file_text", "old_str", "new_str")
# JSON of up to this many characters stays on one line.
SHORT_JSON = 60


class Text(NamedTuple):
    text: str
    language: str = ""


def is_bookkeeping(turn: threadd.Turn) -> bool:
    """Whether it is an event with nothing for a reader. Coding agents log thousands."""
    stored = turn.proto
    return stored.role == "event" and not (
        turn.text or turn.replaces or stored.state_delta or stored.annotations or media(turn)
    )


def media(turn: threadd.Turn) -> list[v1.Media]:
    """Its images and files, in order."""
    found: list[v1.Media] = []
    for part in turn.proto.parts:
        kind = part.WhichOneof("kind")
        found += [getattr(part, kind)] if kind in ("image", "file") else part.tool_result.media
    return found


def gist(turn: threadd.Turn) -> str:
    calls = (part.tool_call.name for part in turn.proto.parts)
    return formatting.line(turn.text or " ".join(calls))


def indented(text: str) -> Text:
    """A long line of JSON laid out for reading. Other text, and other JSON, stays as it is."""
    value = _parsed(text)
    if not isinstance(value, dict | list):
        return Text(text)
    is_readable = "\n" in text.strip() or (len(text) <= SHORT_JSON and "\\u" not in text)
    return Text(text if is_readable else _json(value), "json")


def arguments(call: v1.ToolCall) -> dict[str, Text]:
    """A call's arguments by name, so that code shows real newlines. Unnamed ones go under ""."""
    named = _parsed(call.arguments)
    if not isinstance(named, dict):
        return {"": indented(call.arguments)} if call.arguments else {}
    extension = str(named.get("file_path") or named.get("path") or "").rpartition(".")[2]
    languages = dict.fromkeys(FILE_CONTENT, extension) | {"command": "sh", "cmd": "sh"}
    return {
        name: Text(value, languages.get(name, ""))
        if isinstance(value, str)
        else Text(_json(value), "json")
        for name, value in named.items()
    }


def summary(named: dict[str, Text]) -> str:
    """A call's arguments on one line."""
    key = [named[name] for name in KEY_ARGUMENTS if name in named][:1]
    line = formatting.line(", ".join(value.text for value in key or named.values()))
    # The start of a long path is the same in every call.
    return re.sub(r"^(/[^/ ]+){2,}((/[^/ ]+){3})$", r"…\2", line)


def _parsed(text: str) -> Any:
    """The value, with each number as it was spelled. None unless that holds all of the text."""
    raw = jsontext.Raw
    try:
        value = jsontext.loads_plain(
            text, parse_int=raw, parse_float=raw, parse_constant=raw, object_pairs_hook=_object
        )
    except (ValueError, RecursionError):
        return None
    return None if jsontext.is_deeper(text, value, Limits.max_json_depth) else value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(named := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return named


def _json(value: Any) -> str:
    short = jsontext.formatted(value)
    return short if len(short) <= SHORT_JSON else jsontext.formatted(value, indent=2)
