"""OpenAI's Chat Completions: `{role, content, tool_calls, tool_call_id}`."""

from threadd import v1
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "openai-chat"

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
AUDIO_TYPES = {"wav": "audio/wav", "mp3": "audio/mpeg"}


def read(message: Json) -> v1.Turn:
    role = fields.role(message, _ROLES)
    name = fields.optional_string(message, "name")
    content = [_read_block(block, at) for block, at in fields.blocks(message, "content")]
    if role == "tool":
        call_id = fields.optional_string(message, "tool_call_id")
        return v1.Turn(role=role, parts=[parts.tool_result(call_id, name, content)])
    if role != "assistant":
        return v1.Turn(role=role, parts=content, author=name)

    # OpenAI has no such field, but compatible servers put the model's thinking there.
    thinking = "reasoning_content" if message.get("reasoning_content") else "reasoning"
    if message.get(thinking) and isinstance(message[thinking], str):
        content.insert(0, parts.reasoning(fields.string(message, thinking)))
    if refusal := fields.optional_string(message, "refusal"):
        content.append(v1.Part(text=refusal))
    content += [_read_call(call, at) for call, at in fields.children(message, "tool_calls")]
    if function := fields.optional_child(message, "function_call"):
        content.append(_call("", function, "arguments", "function_call."))
    model = fields.optional_string(message, "model")
    usage = fields.openai_usage(message, "prompt_tokens", "completion_tokens")
    return v1.Turn(role=role, parts=content, author=name, model=model, usage=usage)


def _read_block(block: Json, at: str) -> v1.Part:
    kind = fields.string(block, "type", at)
    if kind in ("text", "refusal"):
        return v1.Part(text=fields.string(block, kind, at))
    image = file = None
    inner = f"{at}{kind}."
    if kind == "image_url" and isinstance(block.get(kind), str):
        image = media.from_url(fields.string(block, kind, at))
    elif kind == "image_url":
        image = media.from_url(fields.string(fields.child(block, kind, at), "url", inner))
    elif kind == "file":
        source = fields.child(block, kind, at)
        name = fields.optional_string(source, "filename", inner)
        file = media.from_file_data(fields.optional_string(source, "file_data", inner), name)
    elif kind == "input_audio":
        source = fields.child(block, kind, at)
        media_type = AUDIO_TYPES.get(fields.string(source, "format", inner), "")
        file = media.from_base64(fields.string(source, "data", inner), media_type)
    return v1.Part(image=image, file=file) if image or file else parts.data(kind, block, at)


def _read_call(call: Json, at: str) -> v1.Part:
    kind, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    call_id = fields.optional_string(call, "id", at)
    return _call(call_id, fields.child(call, kind, at), key, f"{at}{kind}.")


def _call(call_id: str, tool: Json, key: str, at: str) -> v1.Part:
    return parts.tool_call(call_id, fields.string(tool, "name", at), fields.json_text(tool, key))
