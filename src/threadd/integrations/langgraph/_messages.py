"""Converts turns to LangChain messages, and tells which turn holds which message."""

import base64
import re
from collections.abc import Container, Hashable
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.messages.tool import default_tool_parser

from threadd import v1
from threadd.integrations.langgraph._turns import MESSAGE_ID, turn_of

_CLASSES: dict[str, type[BaseMessage]] = {
    "user": HumanMessage,
    "assistant": AIMessage,
    "system": SystemMessage,
}
# OpenAI refuses a message with any other name.
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


def messages_of(turn: v1.Turn) -> list[BaseMessage]:
    """A message for each tool result, then one for the turn's text, media and calls, if it has any.

    Reasoning is left out, since a turn need not have the signature that would make it valid.
    """
    messages: list[BaseMessage] = [
        _result(part.tool_result) for part in turn.parts if part.HasField("tool_result")
    ]
    content = _content(list(turn.parts))
    calls = [_call(part.tool_call) for part in turn.parts if part.HasField("tool_call")]
    if (kind := _CLASSES.get(turn.role)) and (content or calls):
        message = kind(content=content, name=turn.author if _NAME.fullmatch(turn.author) else None)
        if isinstance(message, AIMessage):
            message.tool_calls, message.invalid_tool_calls = default_tool_parser(calls)
        messages.append(message)
    # The time tells a turn from an earlier one that had its seq, and was truncated.
    id = turn.metadata.get(MESSAGE_ID) or turn.id
    id = id or f"turn-{turn.seq}-{turn.created_at.ToMicroseconds()}"
    for index, message in enumerate(messages):
        message.id = f"{id}-{index}" if index else id
    return [] if turn.role == "event" else messages


def key_of(turn: v1.Turn) -> tuple[str | None, str, bytes]:
    """What identifies the message that `turn_of` made this turn from."""
    return turn.metadata.get(MESSAGE_ID), turn.role, v1.Turn(parts=turn.parts).SerializeToString()


def keys_in(turn: v1.Turn, known: Container[Hashable]) -> list[Hashable]:
    """The keys of a turn's messages. Either it was made from a known one, or they come from it."""
    if (key := key_of(turn)) in known:
        return [key]
    return [key_of(turn_of(message)) for message in messages_of(turn)]


def _result(result: v1.ToolResult) -> ToolMessage:
    parts = [v1.Part(text=result.text)]
    for media in result.media:
        is_image = media.media_type.startswith("image/") or not media.media_type
        parts.append(v1.Part(image=media) if is_image else v1.Part(file=media))
    return ToolMessage(
        _content(parts),
        tool_call_id=result.call_id,
        name=result.name or None,
        status="error" if result.is_error else "success",
    )


def _call(call: v1.ToolCall) -> dict[str, Any]:
    return {"id": call.id, "function": {"name": call.name, "arguments": call.arguments or "{}"}}


def _content(parts: list[v1.Part]) -> Any:
    blocks = [block for part in parts if (block := _block(part))]
    if all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return blocks


def _block(part: v1.Part) -> dict[str, str] | None:
    kind = part.WhichOneof("kind")
    if kind not in ("image", "file"):
        return {"type": "text", "text": part.text} if part.text else None
    media = getattr(part, kind)
    if media.artifact_id:
        return {"type": "text", "text": f"[{kind} {media.name or media.artifact_id}]"}
    source = (
        {"url": media.url} if media.url else {"base64": base64.b64encode(media.inline).decode()}
    )
    return {"type": kind, **source} | ({"mime_type": media.media_type} if media.media_type else {})
