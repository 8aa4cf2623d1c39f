"""Lists of messages in a known format: bare, or in a request such as `{"messages": …}`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.formats.files import extras, records, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import ai_sdk, fields, pydantic_ai
from threadd.formats.messages.fields import Json

LIST_KEYS = ("messages", "contents", "input", "items", "conversation", "conversations", "history")
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_TIME_KEYS = ("created_at", "timestamp", "create_time", "createdAt", "created")
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "function"}
_ROLE_ALIASES = {"human": "user", "ai": "assistant"}
_ITEM = re.compile(r"reasoning|item_reference|\w+_call(_output)?")
_BLOCK_FORMATS = {
    **dict.fromkeys(
        ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"),
        "anthropic",
    ),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), "openai-responses"),
    **dict.fromkeys(("image_url", "input_audio", "file"), "openai-chat"),
}


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not {"content", "parts", "tool_calls", "function_call"}.isdisjoint(value)
    return _is_bare_content(value) or _is_item(value) or pydantic_ai.recognizes(value)


def format_of(listed: list[Any]) -> str | None:
    """Detect the format from the messages. None for plain text, which most formats share."""
    if found := _framework_of(listed):
        return found
    for message in filter(is_message, listed):
        if "parts" in message and "content" not in message:
            return "gemini"
        if _is_item(message):
            return "openai-responses"
        if message.get("tool_calls") or values.kind(message, "role") in ("tool", "function"):
            return "openai-chat"
        content = message.get("content")
        for block in content if isinstance(content, list) else ():
            found = found or _BLOCK_FORMATS.get(values.kind(block, "type"))
    return found


def read_message(format: str, message: Json, written: bytes | None = None) -> v1.Turn:
    """A message's turn, with the message as its native form. An unknown role makes an event."""
    role = _role(format, message)
    if role and role not in _ROLES:
        turn = v1.Turn(role="event")
        turn.parts.add(data=v1.Data(kind="message", value=jsontext.dumps(message)))
        return values.keep(turn, format, message, written)
    if _differs(role, message):
        # Normalize the spelling, because Context sends native messages back to the provider.
        message, written = values.with_plain_types(message) | ({"role": role} if role else {}), None
    return values.keep(messages.to_turn(format, message), format, message, written)


def is_respelled(format: str, message: Json) -> bool:
    """Whether the message's role or types need their spelling normalized for the provider."""
    role = _role(format, message)
    return (not role or role in _ROLES) and _differs(role, message)


def _differs(role: str, message: Json) -> bool:
    has_other_role = bool(role) and role != message.get("role")
    return has_other_role or values.with_plain_types(message) is not message


def describe(format: str, turns: list[v1.Turn], record: Json) -> Conversation:
    """A conversation with the fields that people commonly put beside its messages."""
    given = record.get("metadata")
    pairs = given.items() if isinstance(given, dict) else ()
    models = [turn.model for turn in turns if turn.model]
    return Conversation(
        format,
        turns,
        id=values.label(record, "id", "thread_id", "conversation_id"),
        fields=values.thread_fields(
            title=values.label(record, "title"),
            summary=values.label(record, "summary"),
            cwd=values.label(record, "cwd"),
            model=values.label(record, "model") or "".join(models[-1:]),
            metadata={key: value for key, value in pairs if values.is_pair(key, value)},
        ),
        rest=record,
        created=values.time(record, *_TIME_KEYS),
        updated=values.time(record, "updated_at", "update_time", "updatedAt"),
    )


def _framework_of(listed: list[Any]) -> str | None:
    """Only Gemini has the role `model`, though some programs give its parts a type."""
    if any(values.kind(message, "role") == "model" for message in listed):
        return None
    plain = (
        values.with_plain_types(message) | {"role": _role("", message)}
        for message in listed
        if is_message(message) and "parts" in message
    )
    return next(filter(None, map(messages.framework_of, plain)), None)


def _role(format: str, message: Json) -> str:
    role = values.kind(message, "role") or ("user" if format == "gemini" else "")
    role = _ROLE_ALIASES.get(role, role)
    if role in ("assistant", "model"):
        return "model" if format == "gemini" else "assistant"
    return role


def _is_bare_content(value: Json) -> bool:
    """Gemini takes `parts` without a role as the user's. With other keys, they name the speaker."""
    parts = value.get("parts")
    is_bare = isinstance(parts, list) and value.keys() <= {"parts", "id", *_TIME_KEYS}
    return is_bare and not any(values.kind(part, "type") for part in parts or ())


def _is_item(value: Json) -> bool:
    return bool(_ITEM.fullmatch(values.kind(value, "type")))


def _list_key(record: Json) -> str | None:
    for key in LIST_KEYS:
        if isinstance(record.get(key), list) and any(map(is_message, record[key])):
            return key
    return next(
        (key for key in ("messages", "contents", "conversations") if record.get(key) == []), None
    )


def _recognizes(format: str, record: Any) -> bool:
    if isinstance(record, list):
        return any(map(is_message, record)) and format == (format_of(record) or "openai-chat")
    if not isinstance(record, dict) or not (key := _list_key(record)):
        return False
    plain = "anthropic" if record.get("system") else "openai-chat"
    return format == (format_of(record[key]) or ("openai-responses" if key == "input" else plain))


def _read(format: str, record: Any, origin: Origin) -> Conversation:
    record = {"messages": record} if isinstance(record, list) else fields.as_object(record)
    keys = [_list_key(record) or "messages"]
    if keys == ["input"] and isinstance(record.get("output"), list):
        keys.append("output")
    prompts = (_system(format, record[key]) for key in SYSTEM_KEYS if record.get(key))
    unread: set[str] = set()
    turns = [_read_timed(format, iter(()), unread, prompt) for prompt in prompts]
    for key in keys:
        written = records.elements_as_written(origin.text, key, values.array(record, key))
        turns += values.each(record, key, partial(_read_timed, format, written, unread))
    # The keys stay, so that an export can put the messages back.
    left = {keys[0]: [], **{key: len(record[key]) for key in keys[1:]}}
    rest = values.emptied(record, **left, **dict.fromkeys(SYSTEM_KEYS, True))
    conversation = describe(format, values.chain(turns), {} if rest == {"messages": []} else rest)
    if not any(turn.HasField("usage") for turn in conversation.turns):
        conversation.usage = _read_usage(format, record)
    conversation.unread = unread
    if conversation.rest:
        unread |= unread_beside(conversation)
    if conversation.usage and conversation.usage.ByteSize():
        unread.discard(extras.USAGE)
    if format == pydantic_ai.NAME:
        conversation.fields.tags.append(format)  # Its conversation store lists threads by this.
        if not record.get("deferred_tool_requests"):
            unread.discard(extras.CALLS)  # Its usage only counts them.
    return conversation


def unread_beside(conversation: Conversation) -> set[str]:
    """What the record appears to say of the whole conversation, and no turn says either."""
    turns, found = conversation.turns, set(extras.signs(conversation.rest))
    if any(turn.usage.ByteSize() for turn in turns):
        found.discard(extras.USAGE)
    if any(turn.usage.output_cost for turn in turns):
        found.discard(extras.COST)
    if conversation.created or any(turn.HasField("created_at") for turn in turns):
        found.discard(extras.TIMES)
    return found


def _read_timed(
    format: str, written: Iterator[bytes], unread: set[str], message: Json
) -> tuple[v1.Turn, Any]:
    """`written` gives each message's text in the file, for as long as that is known."""
    if format == "gemini" and isinstance(message.get("parts"), list) and not is_message(message):
        raise InvalidInput("role is missing; give user or model")
    turn = read_message(format, message, next(written, None))
    if not message.keys() <= extras.CONTENT:
        values.stamp(turn, values.time(message, *_TIME_KEYS))
        if turn.role == "assistant":
            extras.read_spending(turn, message)
        unread |= extras.unread(turn, message) if format != pydantic_ai.NAME else set()
    if _has_unknown_parts(format, message):
        unread.add("the kinds of its parts")
    said = {key: value for key, value in message.items() if value is not None}
    said["role"] = turn.role
    return turn, said


def _has_unknown_parts(format: str, message: Json) -> bool:
    """Other programs also call their content `parts`. Gemini's own have no `type`."""
    if not isinstance(parts := message.get("parts"), list):
        return False
    if format == ai_sdk.NAME:
        return not all(map(ai_sdk.is_known, values.with_plain_types(message)["parts"]))
    return format == "gemini" and any(values.kind(p, "type") not in ("", "text") for p in parts)


def _system(format: str, prompt: Any) -> Json:
    if format == pydantic_ai.NAME:
        return {"kind": "request", "parts": [{"part_kind": "system-prompt", "content": prompt}]}
    if format == ai_sdk.NAME:
        return {"id": "system", "role": "system", "parts": [{"type": "text", "text": prompt}]}
    if format != "gemini":
        return {"role": "system", "content": prompt}
    parts = prompt.get("parts") if isinstance(prompt, dict) else [{"text": prompt}]
    return {"role": "system", "parts": parts}


def _read_usage(format: str, record: Json) -> v1.Usage | None:
    """Read the usage that a record has next to its messages, in the provider's spelling."""
    usage = {key: record.get(key) for key in ("usage", "usageMetadata", "usage_metadata")}
    if format in messages.FRAMEWORKS or not any(isinstance(each, dict) for each in usage.values()):
        return None
    if "input_tokens" in fields.optional_child(record, "usage") and format == "openai-chat":
        format = "anthropic"
    reply = {"role": "model", "parts": []} if format == "gemini" else {"role": "assistant"}
    return messages.to_turn(format, reply | usage).usage


FORMATS = [
    DocumentFormat(name, partial(_recognizes, name), partial(_read, name))
    for name in messages.READERS
]
