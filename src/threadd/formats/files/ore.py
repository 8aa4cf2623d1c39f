"""Reads the threads of ore, an agent framework. What ore calls an artifact is a part here."""

from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "ore"

_ROLES = ("system", "user", "assistant", "tool")


def recognizes(record: Any) -> bool:
    if not isinstance(record, dict) or "turns" not in record:
        return False
    turns = record["turns"]
    if turns and isinstance(turns, list):
        return any(isinstance(turn, dict) and "artifacts" in turn for turn in turns)
    return "id" in record and "created_at" in record


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    metadata, others = values.split_pairs(record, "metadata")
    return Conversation(
        NAME,
        values.chain(values.each(record, "turns", _read_turn)),
        id=values.label(record, "id"),
        fields=values.thread_fields(metadata=metadata),
        rest=values.emptied(record, turns=[], metadata=others),
        created=values.time(record, "created_at"),
        updated=values.time(record, "updated_at"),
    )


def _read_turn(written: Json) -> tuple[v1.Turn, Any]:
    if not (role := values.kind(written, "role")):
        raise InvalidInput(f"role is missing; give one of {', '.join(_ROLES)}")
    turn = v1.Turn(role=role if role in _ROLES else "event")
    for artifact, at in fields.children(written, "artifacts"):
        kind = fields.string(artifact, "kind", at).lower()
        # ore is written in Go, whose JSON decoder matches keys in any letter case.
        data = fields.optional_child(artifact, "data", at)
        data = {key.lower(): value for key, value in data.items()}
        if kind == "usage":
            turn.usage.input_tokens += fields.tokens(data, "prompttokens", f"{at}data.")
            turn.usage.output_tokens += fields.tokens(data, "completiontokens", f"{at}data.")
            turn.usage.context_window = fields.tokens(data, "totaltokens", f"{at}data.")
        else:
            part = _read_part(kind, data, f"{at}data.")
            turn.parts.append(part or parts.data(kind, artifact, at))
    return values.keep(turn, NAME, written), written | {"role": role}


def _read_part(kind: str, data: Json, at: str) -> v1.Part | None:
    def text(key: str) -> str:
        return fields.optional_string(data, key, at)

    match kind:
        case "text":
            return v1.Part(text=text("content"))
        case "reasoning":
            return parts.reasoning(text("content"))
        case "tool_call":
            arguments = fields.json_text(data, "arguments")
            return parts.tool_call(text("id"), text("name"), arguments)
        case "tool_result":
            result = v1.ToolResult(
                call_id=text("toolcallid"),
                text=text("content"),
                is_error=data.get("iserror") is True,
                structured="" if data.get("value") is None else jsontext.dumps(data["value"]),
            )
            return v1.Part(tool_result=result)
        case "image" if image := media.from_url(text("url")):
            return v1.Part(image=image)
    return None


FORMAT = DocumentFormat(NAME, recognizes, read)
