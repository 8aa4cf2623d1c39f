"""Pydantic AI's `ModelRequest` and `ModelResponse`, as its `ModelMessagesTypeAdapter` writes them.

A request's `instructions` are no part of the turn. They belong to the agent, which sends its
current ones with every request, and never those in the history.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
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

NAME = "pydantic-ai"

_KINDS = ("request", "response")
_URL_KINDS = ("image-url", "audio-url", "video-url", "document-url")
# The format of the API that takes a provider's signatures back.
_SIGNERS = {
    "anthropic": anthropic.NAME,
    **dict.fromkeys(("openai", "azure"), openai_responses.NAME),
    **dict.fromkeys(("google", "google-cloud", "google-gla", "google-vertex"), gemini.NAME),
}
# Our name for each count, and the library's names for it, the newest first.
_COUNTS = {
    "prompt": ("input_tokens", "request_tokens"),
    "output": ("output_tokens", "response_tokens"),
    "cache_read": ("cache_read_tokens",),
    "cache_write": ("cache_write_tokens",),
}
_MAX_COST = 10**9


def recognizes(message: Mapping[str, Any]) -> bool:
    blocks = message.get("parts")
    return (
        message.get("kind") in _KINDS
        and isinstance(blocks, list)
        and all(isinstance(block, dict) and "part_kind" in block for block in blocks)
    )


def read(message: Json) -> v1.Turn:
    if message.get("kind") not in _KINDS:
        raise InvalidInput(f"kind is missing or unknown; give one of {', '.join(_KINDS)}")
    blocks = list(fields.required_children(message, "parts"))
    content = [part for block, at in blocks for part in _read_part(block, at)]
    if message["kind"] == "response":
        return v1.Turn(
            role="assistant",
            parts=content,
            model=fields.optional_string(message, "model_name"),
            provider=fields.optional_string(message, "provider_name"),
            usage=_read_usage(message),
        )
    if content and all(map(speakers.is_system_prompt, content)):
        return v1.Turn(role="system", parts=[part for _, part in speakers.attributed("", content)])
    kinds = {part.WhichOneof("kind") for part in content} - {"data"}
    if kinds == {"tool_result"}:
        return v1.Turn(role="tool", parts=content)
    is_said = any(block["part_kind"] in ("user-prompt", "speech") for block, _ in blocks)
    return v1.Turn(role="user", parts=content, injected=not is_said)


def _read_part(block: Json, at: str) -> Iterator[v1.Part]:
    kind = fields.string(block, "part_kind", at)
    details = fields.optional_child(block, "provider_details", at)
    signature = fields.optional_string(details, "thought_signature", f"{at}provider_details.")
    if signature and kind in ("text", "file", "tool-call"):
        yield gemini.signature_of_next(signature)
    match kind:
        case "system-prompt":
            yield speakers.system_prompt(fields.string(block, "content", at))
        case "capability" if _is_instruction(block):
            yield speakers.system_prompt(fields.string(block, "content", at))
        case "user-prompt" | "text" | "file":
            yield from _read_content(block, "content", at)
        case "capability" if block.get("content"):
            yield from _read_content(block, "content", at)
        case "speech":
            for key in filter(block.get, ("transcript", "audio")):
                yield from _read_content(block, key, at)
        case "thinking":
            yield _read_thinking(block, signature, at)
        case "tool-call":
            yield parts.tool_call(*_id_and_name(block, at), fields.json_text(block, "args"))
        case "tool-return":
            yield _read_result(block, at)
        case "retry-prompt" if block.get("tool_name"):
            yield parts.value_result(*_id_and_name(block, at), block.get("content"), is_error=True)
        case "retry-prompt" | "retry-feedback":
            yield v1.Part(text=fields.json_text(block, "content"))
        case _:
            yield parts.data(kind, block, at)


def _is_instruction(block: Json) -> bool:
    match block:
        case {"rendering": {"voice": "instruction"}, "content": str()}:
            return True
    return False


def _read_content(block: Json, key: str, at: str) -> Iterator[v1.Part]:
    content = block.get(key)
    for item in content if isinstance(content, list) else [content]:
        if isinstance(item, str):
            yield v1.Part(text=jsontext.well_formed(item))
        elif not isinstance(item, dict):
            raise fields.wrong(at + key, item, "text or a file, or an array of them")
        elif (kind := fields.string(item, "kind", f"{at}{key}.")).endswith("-content"):
            yield v1.Part(text=fields.string(item, "content", f"{at}{key}."))
        elif found := _read_media(item):
            is_image = kind == "image-url" or found.media_type.startswith("image/")
            yield v1.Part(image=found) if is_image else v1.Part(file=found)
        elif kind != "cache-point":
            # Context sends a note for a file that only its provider can reach.
            yield parts.data("file" if kind == "uploaded-file" else kind, item, at)


def _read_media(item: Any, *, by_address: bool = True) -> v1.Media | None:
    match item:
        case {"kind": "binary", "data": str(data), "media_type": str(media_type)}:
            return media.from_base64(data, jsontext.well_formed(media_type))
        case {"kind": kind, "url": str(url)} if by_address and kind in _URL_KINDS:
            stated = item.get("media_type")
            media_type = jsontext.well_formed(stated) if isinstance(stated, str) else ""
            return media.from_url(jsontext.well_formed(url), media_type)
    return None


def _read_thinking(block: Json, gemini_signature: str, at: str) -> v1.Part:
    text = fields.string(block, "content", at)
    signature = fields.optional_string(block, "signature", at) or gemini_signature
    provider = fields.optional_string(block, "provider_name", at)
    if provider == "anthropic" and block.get("id") == anthropic.REDACTED_THINKING:
        return anthropic.redacted_thinking(signature)
    # Another provider's signature is kept under its name, so that redaction finds it.
    return parts.reasoning(text, signature, _SIGNERS.get(provider, NAME))


def _read_result(block: Json, at: str) -> v1.Part:
    """Files among a tool's values go beside the others, as the library sends them."""
    value = block.get("content")
    items = value if isinstance(value, list) else [value]
    # The library lists the addresses that are files. Any other is the tool's own data.
    by_address = block.get("content_file_digests") != []
    files = [_read_media(item, by_address=by_address) for item in items]
    if any(files):
        rest = [item for item, file in zip(items, files, strict=True) if not file]
        value = rest[0] if len(rest) == 1 else rest or None
    is_error = block.get("outcome") in ("failed", "denied", "interrupted", "retried")
    part = parts.value_result(*_id_and_name(block, at), "" if value is None else value, is_error)
    part.tool_result.media.extend(filter(None, files))
    return part


def _id_and_name(block: Json, at: str) -> tuple[str, str]:
    return fields.optional_string(block, "tool_call_id", at), fields.string(block, "tool_name", at)


def _read_usage(message: Json) -> v1.Usage | None:
    """The attempts that failed before a response were paid for too."""
    total, cost, window = Counter[str](), 0.0, 0
    for holder, at in (*fields.children(message, "failed_attempts"), (message, "")):
        usage, at = fields.optional_child(holder, "usage", at), f"{at}usage."
        counts = {
            ours: max(fields.tokens(usage, name, at) for name in theirs)
            for ours, theirs in _COUNTS.items()
        }
        total.update(counts)
        cost += _read_cost(usage, at)
        window = counts["prompt"] + counts["output"]
    read = fields.usage(**total)
    # A sum for all kinds of token is kept as the output's.
    read.context_window, read.output_cost = window, cost
    return read if read.ByteSize() else None


def _read_cost(usage: Json, at: str) -> float:
    try:
        cost = Decimal(str(usage.get("cost") or 0))
        if 0 <= cost < _MAX_COST:
            return float(cost)
    except InvalidOperation:
        pass
    raise InvalidInput(f"{at}cost is no amount; give a number from 0 to 10^9")
