"""Google's Gemini: `{role, parts}`, with keys in camelCase or snake_case."""

import re
from functools import cache

from threadd import v1
from threadd.common import jsontext
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "gemini"

_ROLES = {
    "system": "system",
    "user": "user",
    "model": "assistant",
    "function": "tool",
    "tool": "tool",
}
# These keys describe a part's content, and are not content themselves.
_MARKS = {"thought", "thought_signature", "thoughtSignature"}


@cache
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def spelling(holder: Json, name: str) -> str:
    """The key under which `holder` has `name`: the snake_case name, or else its camelCase form."""
    return name if holder.get(name) is not None else _camel(name)


def read(message: Json) -> v1.Turn:
    # The API takes content without a role to be the user's.
    role = "user" if message.get("role") is None else fields.role(message, _ROLES)
    if not isinstance(message.get("parts"), list):
        raise fields.wrong("parts", message.get("parts"), 'an array, such as [{"text": "…"}]')
    content = []
    for block, at in fields.children(message, "parts"):
        part = read_block(block, at)
        signature = fields.optional_string(block, spelling(block, "thought_signature"), at)
        if signature and part.HasField("reasoning"):
            part.reasoning.signature, part.reasoning.signature_format = signature, NAME
        elif signature:
            content.append(signature_of_next(signature))
        content.append(part)
    if role == "user" and content and all(part.HasField("tool_result") for part in content):
        role = "tool"
    model = fields.optional_string(message, spelling(message, "model_version"))
    return v1.Turn(role=role, parts=content, model=model, usage=_read_usage(message))


def signature_of_next(signature: str) -> v1.Part:
    """Gemini can sign any part, but we sign only reasoning, so an empty one goes before it."""
    return parts.reasoning("", signature, NAME)


def read_block(block: Json, at: str) -> v1.Part:
    if block.get("text") is not None:
        text = fields.string(block, "text", at)
        return parts.reasoning(text) if block.get("thought") else v1.Part(text=text)
    if block.get(key := spelling(block, "function_call")) is not None:
        return _read_call(fields.child(block, key, at), f"{at}{key}.")
    if block.get(key := spelling(block, "function_response")) is not None:
        return _read_response(fields.child(block, key, at), f"{at}{key}.")
    if found := _read_media(block, at):
        is_image = found.media_type.startswith("image/")
        return v1.Part(image=found) if is_image else v1.Part(file=found)
    for key, value in block.items():
        if value is not None and key not in _MARKS:
            return parts.data(re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(), block, at)
    return v1.Part(text="")


def _read_call(call: Json, at: str) -> v1.Part:
    call_id, name = fields.optional_string(call, "id", at), fields.string(call, "name", at)
    return parts.tool_call(call_id, name, jsontext.dumps(fields.optional_child(call, "args", at)))


def _read_response(answer: Json, at: str) -> v1.Part:
    response = fields.optional_child(answer, "response", at)
    result = v1.ToolResult(
        call_id=fields.optional_string(answer, "id", at),
        name=fields.optional_string(answer, "name", at),
        media=filter(None, (_read_media(*inner) for inner in fields.children(answer, "parts", at))),
        is_error=bool(response.get("error")),
    )
    keys = list(response)
    if keys in (["output"], ["error"]) and isinstance(response[keys[0]], str):
        result.text = fields.string(response, keys[0])
    else:
        result.text = result.structured = jsontext.dumps(response)
    return v1.Part(tool_result=result)


def _read_media(block: Json, at: str) -> v1.Media | None:
    for kind, source_key, decode in (
        ("inline_data", "data", media.from_base64),
        ("file_data", "file_uri", media.from_url),
    ):
        key = spelling(block, kind)
        if source := fields.optional_child(block, key, at):
            location, media_type, name = (
                fields.optional_string(source, spelling(source, field), f"{at}{key}.")
                for field in (source_key, "mime_type", "display_name")
            )
            return decode(location, media_type, name)
    return None


def _read_usage(message: Json) -> v1.Usage | None:
    key = spelling(message, "usage_metadata")
    if not (usage := fields.optional_child(message, key)):
        return None

    def count(name: str) -> int:
        return fields.tokens(usage, spelling(usage, f"{name}_token_count"), f"{key}.")

    return fields.usage(
        prompt=count("prompt") + count("tool_use_prompt"),
        output=count("candidates") + count("thoughts"),
        cache_read=count("cached_content"),
    )
