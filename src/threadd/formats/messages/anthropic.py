"""Reads a message of Anthropic's Messages API: `{role, content}` with content blocks."""

from collections import Counter

from threadd import v1
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "anthropic"
REDACTED_THINKING = "redacted_thinking"

_ROLES = {"system": "system", "user": "user", "assistant": "assistant"}
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
}
_MOST_TOKENS = 2**64 - 1
# The entries of `usage.iterations` in which the model worked on the conversation itself.
_SAMPLINGS = ("message", "fallback_message")


def read(message: Json) -> v1.Turn:
    role = fields.role(message, _ROLES)
    content = [_read_block(block, at) for block, at in fields.blocks(message, "content")]
    if role == "user" and content and all(part.HasField("tool_result") for part in content):
        role = "tool"
    model = fields.optional_string(message, "model")
    return v1.Turn(role=role, parts=content, model=model, usage=_read_usage(message))


def redacted_thinking(data: str) -> v1.Part:
    return parts.data(REDACTED_THINKING, {"type": REDACTED_THINKING, "data": data}, "")


def _read_block(block: Json, at: str) -> v1.Part:
    match block.get("type"):
        case "thinking":
            signature = fields.optional_string(block, "signature", at)
            return parts.reasoning(fields.string(block, "thinking", at), signature, NAME)
        case "tool_use":
            call_id = fields.optional_string(block, "id", at)
            name = fields.string(block, "name", at)
            return parts.tool_call(call_id, name, fields.json_text(block, "input"))
        case "tool_result":
            call_id = fields.optional_string(block, "tool_use_id", at)
            content = [_read_content(*inner) for inner in fields.blocks(block, "content", at)]
            is_error = block.get("is_error") is True or block.get("status") == "failed"
            part = parts.tool_result(call_id, "", content, is_error)
            part.tool_result.is_running = block.get("status") == "running" and not is_error
            return part
    return _read_content(block, at)


def _read_content(block: Json, at: str) -> v1.Part:
    """A block that may also stand inside a tool result."""
    kind = fields.string(block, "type", at)
    if kind == "text":
        return v1.Part(text=fields.string(block, "text", at))
    if kind in ("image", "document") and (found := _read_media(block, at)):
        return v1.Part(image=found) if kind == "image" else v1.Part(file=found)
    return parts.data(kind, block, at)


def _read_media(block: Json, at: str) -> v1.Media | None:
    source = fields.child(block, "source", at)
    name = fields.optional_string(block, "title", at)
    at += "source."
    media_type = fields.optional_string(source, "media_type", at)
    match source.get("type"):
        case "base64":
            return media.from_base64(fields.string(source, "data", at), media_type, name)
        case "text":
            text = fields.string(source, "data", at)
            return v1.Media(inline=text.encode(), media_type="text/plain", name=name)
        case "url":
            media_type = "application/pdf" if block["type"] == "document" else ""
            return media.from_url(fields.string(source, "url", at), media_type, name)
    return None


def _read_usage(message: Json) -> v1.Usage | None:
    if not (usage := fields.optional_child(message, "usage")):
        return None
    total = window = _read_counts(usage, "usage.")
    sampled, others = Counter[str](), Counter[str]()
    for iteration, at in fields.children(usage, "iterations", "usage."):
        counts = _read_counts(iteration, at)
        if iteration.get("type") in _SAMPLINGS:
            sampled, window = sampled + counts, counts
        else:
            others += counts
    # The top-level counts leave out a compaction, an advisor, and a model that declined.
    total = (total | sampled) + others
    read = v1.Usage(context_window=window.total())
    for name, count in total.items():
        setattr(read, name, min(count, _MOST_TOKENS))
    return read


def _read_counts(usage: Json, at: str) -> Counter[str]:
    return Counter({ours: fields.tokens(usage, theirs, at) for ours, theirs in _COUNTS.items()})
