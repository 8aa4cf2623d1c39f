"""Redacts the messages of frameworks, which their own code must still be able to load.

These hold an app's own JSON, as a tool's output and as metadata, in which any key may have content.
So a blank message is built from the fields that are known to have none.
"""

from collections.abc import Collection, Iterator
from typing import Any

from threadd.formats.messages import ai_sdk, pydantic_ai
from threadd.formats.messages.fields import Json
from threadd.formats.redaction.redactor import MARKER

# The fields of a message or a part that hold a word of the framework's own, or a time.
_LABELS = (
    *("role", "kind", "type", "part_kind", "state", "outcome", "scope", "finish_reason"),
    *("tool_kind", "ui_visibility", "speaker", "timestamp", "request_timestamp", "duration"),
)
# Those that hold an id, or what a response cost.
_ACCOUNTS = (
    *("id", "tool_call_id", "tool_name", "run_id", "conversation_id", "provider_response_id"),
    *("model_name", "model_id", "provider_name", "usage"),
)


def labels(message: Json) -> set[str]:
    """The values without which the framework cannot load the message."""
    holders = (message, *message["parts"])
    found = (value for holder in holders for value in _only(holder, *_LABELS).values())
    return {value for value in found if isinstance(value, str)}


def blank(format: str, message: Json) -> Json:
    """The message without any content. It must be one that its format's reader takes."""
    return _BLANKERS[format](message)


def drop_signatures(message: Json, signatures: Collection[str]) -> None:
    """Remove these signatures in place. A framework would send an empty one to the provider."""
    for block in message["parts"]:
        if ai_sdk.signature_in(block.get("providerMetadata"))[0] in signatures:
            del block["providerMetadata"]
        if block.get("part_kind") == "thinking" and _pydantic_signature(block) in signatures:
            block.update(signature=None, provider_details=None)


def _pydantic_signature(block: Json) -> str | None:
    details = block.get("provider_details") or {}
    signature: str | None = block.get("signature") or details.get("thought_signature")
    return signature


def _only(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key in keys}


def _blank_ui_message(message: Json) -> Json:
    blocks = [blanked for block in message["parts"] for blanked in _blank_ui_part(block)]
    return _only(message, "id", "role") | {"parts": blocks or [{"type": "text", "text": MARKER}]}


def _blank_ui_part(block: Json) -> Iterator[Json]:
    """Sources and an app's data go whole, since the app expects their shape."""
    match block["type"]:
        case "step-start":
            yield _only(block, "type")
        case "text" | "file":
            yield {"type": "text", "text": MARKER}
        case "reasoning":
            yield {"type": "reasoning", "text": MARKER}
        case "steering-message":
            yield _only(block, "type", "id") | {"parts": [{"type": "text", "text": MARKER}]}
        case _ if ai_sdk.is_tool(block):
            labels = ("type", "toolName", "toolCallId", "state", "providerExecuted", "preliminary")
            tool: dict[str, Any] = _only(block, *labels) | {"input": {}}
            tool |= dict.fromkeys(_only(block, "output", "errorText"), MARKER)
            if isinstance(approval := block.get("approval"), dict):
                tool["approval"] = _only(approval, "id", "approved")
            yield tool


def _blank_model_message(message: Json) -> Json:
    blocks = [blanked for block in message["parts"] for blanked in _blank_model_part(block)]
    return _only(message, *_LABELS, *_ACCOUNTS) | {"parts": blocks}


def _blank_model_part(block: Json) -> Iterator[Json]:
    """A provider's own tools, and the library's notes to itself, go whole."""
    # A typed tool's part would be loaded only with arguments of its type.
    bare = _only(block, "part_kind", "timestamp", "outcome", "tool_call_id", "tool_name")
    match block["part_kind"]:
        case "tool-call":
            yield bare | {"args": {}}
        case "system-prompt" | "user-prompt" | "text" | "thinking" | "tool-return" | "retry-prompt":
            yield bare | {"content": MARKER}
        case "retry-feedback" | "capability":
            yield bare | {"part_kind": "user-prompt", "content": MARKER}
        case "file" | "speech":
            kind = "user-prompt" if block.get("speaker") == "user" else "text"
            yield {"part_kind": kind, "content": MARKER}


_BLANKERS = {ai_sdk.NAME: _blank_ui_message, pydantic_ai.NAME: _blank_model_message}
