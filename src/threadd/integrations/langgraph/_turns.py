"""Converts LangChain messages to turns. A turn is only a copy for reading, so this never fails."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from threadd import v1
from threadd.common import jsontext
from threadd.common.jsontext import well_formed
from threadd.formats.messages import media, parts

MESSAGE_ID = "langgraph.message_id"

_ROLES = {HumanMessage: "user", AIMessage: "assistant", SystemMessage: "system"}
_CHAT_ROLES = {"developer": "system"} | {role: role for role in _ROLES.values()}
_NAME_CHARACTERS = 250


def turn_of(item: Any) -> v1.Turn:
    try:
        (message,) = convert_to_messages([item])
        return _turn(message)
    except Exception:  # state can hold anything, and providers' translators raise what they like
        return v1.Turn(role="event", parts=[v1.Part(text=well_formed(str(item)))])


def _turn(message: BaseMessage) -> v1.Turn:
    turn = v1.Turn(role=_role(message), author=_name(message.name))
    turn.injected = message.additional_kwargs.get("lc_source") == "summarization"
    if message.id:
        turn.metadata[MESSAGE_ID] = _name(message.id)
    content = [part for block in message.content_blocks if (part := _part(block)) is not None]
    if turn.role == "tool":
        call_id = _name(getattr(message, "tool_call_id", None))
        failed = getattr(message, "status", None) == "error"
        content, turn.author = [parts.tool_result(call_id, turn.author, content, failed)], ""
    elif isinstance(message, AIMessage):
        content += map(_call, [*message.tool_calls, *message.invalid_tool_calls])
        described = message.response_metadata
        turn.model = _name(described.get("model_name") or described.get("model"))
        turn.provider = _name(described.get("model_provider"))
        if message.usage_metadata:
            turn.usage.CopyFrom(usage_of(message.usage_metadata))
    turn.parts.extend(content)
    return turn


def _role(message: BaseMessage) -> str:
    if isinstance(message, ToolMessage | FunctionMessage):
        return "tool"
    if isinstance(message, ChatMessage):
        return _CHAT_ROLES.get(message.role, "user")
    return next((role for kind, role in _ROLES.items() if isinstance(message, kind)), "event")


def _part(block: Mapping[str, Any]) -> v1.Part | None:
    kind = block["type"]
    if kind in ("text", "text-plain") and "text" in block:
        return v1.Part(text=well_formed(block["text"])) if block["text"] else None
    if kind == "reasoning":
        return parts.reasoning(well_formed(block.get("reasoning", "")))
    # these are read from the message's own lists, which are complete
    if kind in ("tool_call", "invalid_tool_call"):
        return None
    if kind in ("image", "file", "audio", "video"):
        media_type = _name(block.get("mime_type"))
        file = media.from_base64(block.get("base64") or "", media_type)
        if file := file or media.from_url(well_formed(block.get("url") or ""), media_type):
            return v1.Part(image=file) if kind == "image" else v1.Part(file=file)
    return parts.data(kind, dict(block), "")


def _call(call: Mapping[str, Any]) -> v1.Part:
    arguments = call.get("args") or {}
    text = well_formed(arguments) if isinstance(arguments, str) else jsontext.dumps(arguments)
    return parts.tool_call(_name(call.get("id")), _name(call.get("name")), text)


def usage_of(usage: Mapping[str, Any]) -> v1.Usage:
    """LangChain counts cached tokens among the input, and threadd does not."""
    details = usage.get("input_token_details") or {}
    read, written = details.get("cache_read") or 0, details.get("cache_creation") or 0
    return v1.Usage(
        input_tokens=max(0, usage["input_tokens"] - read - written),
        output_tokens=usage["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _name(value: object) -> str:
    return well_formed(str(value or ""))[:_NAME_CHARACTERS]
