"""OpenAI's Responses: a flat list of items, of which each is one turn."""

from threadd import v1
from threadd.common import jsontext
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "openai-responses"

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
# The calls that the caller must answer, and where each keeps its arguments.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
}
_OUTPUTS = {f"{call}_output" for call in _CALLS}


def read(item: Json) -> v1.Turn:
    kind = fields.optional_string(item, "type") or "message"
    if kind == "message":
        role = fields.role(item, _ROLES)
        content = [_read_block(block, at) for block, at in fields.blocks(item, "content")]
    elif kind == "reasoning":
        role, content = "assistant", [_read_reasoning(item)]
    elif kind in _CALLS:
        role, content = "assistant", [_read_call(kind, item)]
    elif kind in _OUTPUTS:
        role, content = "tool", [_read_output(kind, item)]
    else:
        role, content = _role_of_other(kind, item), [parts.data(kind, item, "")]
    model = fields.optional_string(item, "model")
    usage = fields.openai_usage(item, "input_tokens", "output_tokens")
    return v1.Turn(role=role, parts=content, model=model, usage=usage)


def _role_of_other(kind: str, item: Json) -> str:
    if item.get("role") is not None:
        return fields.role(item, _ROLES)
    return "tool" if kind.endswith(("_output", "_response")) else "assistant"


def _read_block(block: Json, at: str) -> v1.Part:
    kind = fields.string(block, "type", at)
    if kind in ("input_text", "output_text", "text"):
        return v1.Part(text=fields.string(block, "text", at))
    if kind == "refusal":
        return v1.Part(text=fields.string(block, "refusal", at))
    image = file = None
    if kind in ("input_image", "computer_screenshot"):
        image = media.from_url(fields.optional_string(block, "image_url", at))
    elif kind == "input_file":
        name = fields.optional_string(block, "filename", at)
        file = media.from_file_data(fields.optional_string(block, "file_data", at), name)
        file = file or media.from_url(fields.optional_string(block, "file_url", at), name=name)
    return v1.Part(image=image, file=file) if image or file else parts.data(kind, block, at)


def _read_reasoning(item: Json) -> v1.Part:
    blocks = [*fields.children(item, "summary"), *fields.children(item, "content")]
    signature = fields.optional_string(item, "encrypted_content")
    text = "\n\n".join(fields.string(block, "text", at) for block, at in blocks)
    return parts.reasoning(text, signature, NAME)


def _read_call(kind: str, item: Json) -> v1.Part:
    is_named = kind in ("function_call", "custom_tool_call")
    call_id = fields.optional_string(item, "call_id")
    name = fields.string(item, "name") if is_named else kind.removesuffix("_call")
    if kind == "computer_call" and item.get("actions"):
        return parts.tool_call(call_id, name, jsontext.dumps({"actions": item["actions"]}))
    return parts.tool_call(call_id, name, fields.json_text(item, _CALLS[kind]))


def _read_output(kind: str, item: Json) -> v1.Part:
    output = item.get("output")
    if kind == "computer_call_output":
        content = [_read_block(fields.child(item, "output"), "output.")]
    elif isinstance(output, list) and kind != "shell_call_output":
        content = [_read_block(block, at) for block, at in fields.children(item, "output")]
    else:
        content = [v1.Part(text=fields.json_text(item, "output"))]
    call_id = fields.optional_string(item, call_id_key(item))
    name = fields.optional_string(item, "name")
    return parts.tool_result(call_id, name, content, item.get("status") == "failed")


def call_id_key(item: Json) -> str:
    return "id" if item["type"] == "local_shell_call_output" else "call_id"
