"""Exports a thread in the format that it came in: a log's lines, or a whole document."""

import re
from collections.abc import Iterator
from typing import Any

from threadd import v1
from threadd.apps.exporter import branches, kodelet, ore
from threadd.apps.exporter.source import Source, line, put
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.formats.files import chatgpt, claude_ai, logs, message_lists, sharegpt, values
from threadd.formats.files.values import record_of
from threadd.formats.messages.fields import Json

_REWRITTEN = {"ore": ore.write, "kodelet": kodelet.write}
_LIST_KEY = {
    "gemini": "contents",
    "openai-responses": "input",
    sharegpt.NAME: "conversations",
    "copilot-vscode": "requests",
    "hermes": "messages",
    "opencode": "messages",
}
_SYSTEM_KEY = {"anthropic": "system", "gemini": "systemInstruction"}
_DOCUMENTS = (*_REWRITTEN, *messages.READERS, *_LIST_KEY, chatgpt.NAME, claude_ai.NAME)
_SPACED = re.compile(rb'\{"\w+": ')


def write(source: Source) -> Iterator[bytes]:
    format = _format(source)
    if format in _REWRITTEN:
        yield from _REWRITTEN[format](source)
        return
    if not format and source.turns:
        raise InvalidInput("none of its turns has a native form; export it in another format")
    recorded = [turn for turn in source.turns if logs.IMPLIED not in turn.metadata]
    turns = [turn for turn in recorded if turn.native.format == format]
    source.left_out(len(recorded) - len(turns), f"of its turns, which are not in {format}")
    if format == chatgpt.NAME:
        yield line(_tree(source, turns))
    elif format == claude_ai.NAME:
        record = source.rest(format) or {"uuid": source.thread.id, "chat_messages": []}
        own, order = [record_of(turn) for turn in turns], record.get("chat_messages")
        put(record, "chat_messages", branches.in_file_order(source, own, order, "uuid"))
        yield line(record)
    elif format in _DOCUMENTS:
        yield _message_list(format, source.rest(format), turns)
    else:
        yield from (turn.native.data + b"\n" for turn in turns)


def suffix(source: Source) -> str:
    return ".json" if _format(source) in _DOCUMENTS else ".jsonl"


def _format(source: Source) -> str:
    formats = (turn.native.format for turn in source.turns)
    return source.imported_as or next(filter(None, formats), "")


def _tree(source: Source, turns: list[v1.Turn]) -> Json:
    """Rebuild the ChatGPT tree with this thread's path only. Other branches belong to its forks."""
    record = source.rest(chatgpt.NAME) or {"conversation_id": source.thread.id}
    nodes = {}
    for turn in turns:
        node = record_of(turn)
        nodes[turn.metadata.get(chatgpt.NODE_KEY) or values.label(node, "id")] = node
    if nodes and not source.is_original:
        record["current_node"] = next(reversed(nodes))
    return record | {"mapping": (record.get("mapping") or {}) | nodes}


def _message_list(format: str, rest: Json, turns: list[v1.Turn]) -> bytes:
    """Write the document on one line. The messages go in byte for byte, and set its spacing."""
    record, has_system = dict(rest), bool(turns) and turns[0].role == "system"
    if not rest and has_system and format in _SYSTEM_KEY:
        record[_SYSTEM_KEY[format]] = True
    for key in [key for key in record if key in message_lists.SYSTEM_KEYS and record[key] is True]:
        if turns and turns[0].role == "system":
            record[key], turns = _prompt(record_of(turns[0])), turns[1:]
        else:
            del record[key]
    for turn in turns:
        record_of(turn)  # This raises for invalid JSON, which would corrupt the document.
    listed = [jsontext.Raw(turn.native.data.decode()) for turn in turns]
    if type(replies := record.get("output")) is int and record.get("input") == []:
        start = max(0, len(listed) - replies)
        listed, record["output"] = listed[:start], listed[start:]
    keys = (key for key in message_lists.LIST_KEYS if record.get(key) == [])
    record[next(keys, _LIST_KEY.get(format, "messages"))] = listed
    natives = [turn.native.data for turn in turns]
    text = jsontext.formatted(
        record,
        ensure_ascii=all(map(bytes.isascii, natives)) and any(b"\\u" in data for data in natives),
        separators=(", ", ": ") if natives and _SPACED.match(natives[0]) else (",", ":"),
    )
    return text.encode(errors="backslashreplace") + b"\n"


def _prompt(message: Any) -> Any:
    """Turn a system message back into the value of a document's system prompt field."""
    if not isinstance(message, dict):
        return message
    if messages.framework_of(message):
        return next(filter(None, map(message["parts"][0].get, ("text", "content"))), "")
    if "parts" in message:
        return {"parts": message["parts"]}
    return message.get("content", message.get("value"))
