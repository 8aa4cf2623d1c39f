"""The Vercel AI SDK's `UIMessage`, since its version 5: `{id, role, parts}`.

One assistant message holds every step of a reply, and one tool part holds both a call and its
result. The turn has each step's content followed by its results, as a model gets them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.messages import (
    anthropic,
    fields,
    gemini,
    media,
    openai_responses,
    parts,
    speakers,
)
from threadd.formats.messages.fields import Json

NAME = "ai-sdk"
DENIED = "The tool call was denied."

_ROLES = {"system": "system", "user": "user", "assistant": "assistant"}
_STEP, _STEERING = "step-start", "steering-message"
# The types of part besides text, tools and the app's data.
_TYPES = (
    *(_STEP, _STEERING, "reasoning", "reasoning-file", "file"),
    *("source-url", "source-document", "custom"),
)
# Where each provider's package puts a signature, and the format of the API that takes it back.
_SIGNATURES = (
    ("anthropic", "signature", anthropic.NAME),
    ("openai", "reasoningEncryptedContent", openai_responses.NAME),
    ("azure", "reasoningEncryptedContent", openai_responses.NAME),
    *((name, "thoughtSignature", gemini.NAME) for name in ("google", "googleVertex", "vertex")),
)


def recognizes(message: Mapping[str, Any]) -> bool:
    """Gemini's messages also have `parts`, but those have no `type`."""
    blocks = message.get("parts")
    return (
        message.get("role") in tuple(_ROLES)
        and message.keys().isdisjoint(("content", "tool_calls"))
        and isinstance(blocks, list)
        and any(map(is_known, blocks))
    )


def is_known(block: Any) -> bool:
    """Whether it is a part that the SDK defines."""
    match block:
        case {"type": "text"}:
            return "text" in block
        case {"type": str(kind)}:
            return kind in _TYPES or kind.startswith("data-") or is_tool(block)
    return False


def is_tool(block: Json) -> bool:
    kind = block["type"]
    is_typed_so = kind == "dynamic-tool" or kind.startswith("tool-")
    return is_typed_so and "toolCallId" in block and "state" in block


def read(message: Json) -> v1.Turn:
    turn = v1.Turn(role=fields.role(message, _ROLES))
    results: list[v1.Part] = []
    for block, at in fields.required_children(message, "parts"):
        kind = fields.string(block, "type", at)
        if kind in (_STEP, _STEERING):
            turn.parts.extend(results)
            results.clear()
        if kind == _STEERING:
            said = (_read_content(*inner) for inner in fields.children(block, "parts", at))
            turn.parts.extend(speakers.interjection(said))
        elif is_tool(block) and _is_callers(block):
            turn.parts.extend(_read_call(block, at))
            results += filter(None, [_read_result(block, at)])
        elif kind == "reasoning" and "text" in block:
            turn.parts.append(_read_reasoning(block, at))
        elif kind != _STEP:
            if kind in ("text", "file"):
                turn.parts.extend(_gemini_signature(block.get("providerMetadata")))
            turn.parts.append(_read_content(block, at))
    turn.parts.extend(results)
    return turn


def signature_in(metadata: Any) -> tuple[str, str]:
    """The signature in a part's `providerMetadata`, and the format of the API that issued it."""
    for provider, key, format in _SIGNATURES:
        if signature := _stated(metadata, provider, key):
            return signature, format
    return "", ""


def _stated(metadata: Any, provider: str, key: str) -> str:
    own = metadata.get(provider) if isinstance(metadata, dict) else None
    value = own.get(key) if isinstance(own, dict) else None
    return jsontext.well_formed(value) if isinstance(value, str) else ""


def _gemini_signature(metadata: Any) -> Iterator[v1.Part]:
    signature, format = signature_in(metadata)
    if format == gemini.NAME:
        yield gemini.signature_of_next(signature)


def _read_reasoning(block: Json, at: str) -> v1.Part:
    metadata = block.get("providerMetadata")
    if hidden := _stated(metadata, "anthropic", "redactedData"):
        return anthropic.redacted_thinking(hidden)
    return parts.reasoning(fields.string(block, "text", at), *signature_in(metadata))


def _read_content(block: Json, at: str) -> v1.Part:
    kind = fields.string(block, "type", at)
    if kind == "text":
        return v1.Part(text=fields.string(block, "text", at))
    if kind == "file":
        url, stated, name = (
            fields.optional_string(block, key, at) for key in ("url", "mediaType", "filename")
        )
        # The SDK also takes a bare `image`, or `image/*`, where the exact type is unknown.
        exact = stated if "/" in stated and "*" not in stated else ""
        if found := media.from_url(url, exact, name):
            found.media_type = found.media_type or exact
            is_image = (found.media_type or stated).startswith("image")
            return v1.Part(image=found) if is_image else v1.Part(file=found)
    # An app may name its data or its tool as we name a streaming fragment.
    return parts.data(kind.partition("-")[0] if kind.endswith("delta") else kind, block, at)


def _is_callers(tool: Json) -> bool:
    """Whether it is a whole call to one of the app's tools. Any other is kept as data."""
    return tool["state"] != "input-streaming" and not tool.get("providerExecuted")


def _read_call(tool: Json, at: str) -> Iterator[v1.Part]:
    yield from _gemini_signature(tool.get("callProviderMetadata"))
    # Of a call that the SDK could not parse, it has only what the model wrote.
    key = "rawInput" if tool.get("input") is None else "input"
    yield parts.tool_call(*_id_and_name(tool, at), fields.json_text(tool, key))
    approval = fields.optional_child(tool, "approval", at)
    if approval and not _is_denied(tool, approval) and "output" not in str(tool["state"]):
        yield parts.data("tool-approval", approval | {"toolCallId": tool["toolCallId"]}, at)


def _read_result(tool: Json, at: str) -> v1.Part | None:
    call_id, name = _id_and_name(tool, at)
    approval = fields.optional_child(tool, "approval", at)
    if tool["state"] == "output-available":
        return parts.value_result(call_id, name, tool.get("output"))
    if tool["state"] == "output-error":
        problem = fields.optional_string(tool, "errorText", at)
    elif _is_denied(tool, approval):
        problem = fields.optional_string(approval, "reason", f"{at}approval.") or DENIED
    else:
        return None
    return parts.value_result(call_id, name, problem, is_error=True)


def _is_denied(tool: Json, approval: Json) -> bool:
    return tool["state"] == "output-denied" or approval.get("approved") is False


def _id_and_name(tool: Json, at: str) -> tuple[str, str]:
    name = fields.string(tool, "toolName" if tool["type"] == "dynamic-tool" else "type", at)
    is_static = tool["type"] != "dynamic-tool"
    return fields.string(tool, "toolCallId", at), name.removeprefix("tool-") if is_static else name
