"""One entry of a pi session as a turn."""

from typing import Any

from threadd import v1
from threadd.formats.files import values
from threadd.formats.files.tools import common
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

# OpenClaw gives these model names to messages that no model wrote.
_NO_MODELS = ("delivery-mirror", "gateway-injected")
_USAGE = {
    "input": "input",
    "output": "output",
    "cacheRead": "cache_read",
    "cacheWrite": "cache_write",
}


def to_turn(entry: Json) -> v1.Turn:
    match values.kind(entry, "type"):
        case "message":
            turn = _message(entry := fields.child(entry, "message"))
        case "custom_message":
            turn = v1.Turn(role="user", parts=_content(entry), injected=True)
        case "compaction" | "branch_summary":
            turn = common.summary(fields.string(entry, "summary"))
        case _:
            turn = v1.Turn(role="event")
    if counts := fields.optional_child(entry, "usage"):
        turn.usage.CopyFrom(_usage(counts, is_reply=turn.role == "assistant"))
    if (model := values.label(entry, "model")) not in _NO_MODELS:
        turn.provider, turn.model = values.label(entry, "provider") if model else "", model
    return turn


def is_withheld(entry: Json) -> bool:
    """Whether pi shows the message, but does not send it: a failed reply, or a `!!` command."""
    message = entry.get("message")
    has_failed = values.kind(message, "stopReason") in ("error", "aborted")
    return has_failed or (isinstance(message, dict) and message.get("excludeFromContext") is True)


def edited(target: v1.Turn, replacement: Any) -> v1.Turn:
    """The turn that takes the target's place in Context."""
    span = v1.Range(first_id=target.id, last_id=target.id)
    if replacement is None:
        return v1.Turn(role="event", replaces=span)
    content = _content(fields.as_object(replacement, "replacement"))
    if target.role == "tool":
        old = target.parts[0].tool_result
        content = [parts.tool_result(old.call_id, old.name, content, old.is_error)]
    return v1.Turn(role=target.role, parts=content, replaces=span, injected=target.role == "user")


def _message(message: Json) -> v1.Turn:
    match role := values.kind(message, "role"):
        case "user" | "assistant":
            return v1.Turn(role=role, parts=_content(message))
        case "toolresult":
            call_id, name = values.label(message, "toolCallId"), values.label(message, "toolName")
            is_error = message.get("isError") is True
            result = parts.tool_result(call_id, name, _content(message), is_error)
            return v1.Turn(role="tool", parts=[result])
        case "system":
            sections = fields.optional_child(message, "sections")
            texts = filter(None, (fields.optional_string(sections, name) for name in sections))
            content = _content(message) + [v1.Part(text=text) for text in texts]
            return v1.Turn(role=role if content else "event", parts=content)
        case "bashexecution":
            said = f"!{fields.string(message, 'command')}", values.label(message, "output")
            return v1.Turn(role="user", parts=[v1.Part(text=text) for text in said if text])
        case "custom" | "hookmessage":
            return v1.Turn(role="user", parts=_content(message), injected=True)
    raise fields.wrong("message.role", message.get("role"), "a role that pi has, such as user")


def _content(message: Json) -> list[v1.Part]:
    api = values.label(message, "api")
    return [_block(block, at, api) for block, at in fields.blocks(message, "content")]


def _block(block: Json, at: str, api: str) -> v1.Part:
    match values.kind(block, "type"):
        case "text":
            return v1.Part(text=fields.string(block, "text", at))
        case "thinking":
            # For other vendors, pi keeps something else than a signature under this key.
            is_signed = api == "anthropic-messages" and not block.get("redacted")
            signature = values.label(block, "thinkingSignature") if is_signed else ""
            return parts.reasoning(fields.string(block, "thinking", at), signature, "anthropic")
        case "toolcall":
            name, arguments = fields.string(block, "name", at), fields.json_text(block, "arguments")
            return parts.tool_call(values.label(block, "id"), name, arguments)
        case "image":
            data = fields.optional_string(block, "data", at)
            if image := media.from_base64(data, values.label(block, "mimeType")):
                return v1.Part(image=image)
    return parts.data(fields.string(block, "type", at), block, at)


def _usage(counts: Json, is_reply: bool) -> v1.Usage:
    usage, costs = v1.Usage(), fields.optional_child(counts, "cost", "usage.")
    for theirs, ours in _USAGE.items():
        setattr(usage, f"{ours}_tokens", tokens := fields.tokens(counts, theirs, "usage."))
        setattr(usage, f"{ours}_cost", common.cost(costs, theirs, "usage.cost."))
        usage.context_window += tokens if is_reply else 0
    if not any(costs.get(theirs) for theirs in _USAGE):
        usage.output_cost = common.cost(costs, "total", "usage.cost.")
    return usage
