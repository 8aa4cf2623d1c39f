"""Reads the threads of ore, an agent framework. What ore calls an artifact is a part here.

Its older files have a list of turns, with keys in CamelCase. The current ones have a tree in no
order, with keys in snake_case.
"""

from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import logs, trees, values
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
    is_bare = record.keys() <= {"id", "current_tip", "metadata", "turns"}
    return "id" in record and ("created_at" in record or is_bare)


def read(record: Any, origin: Origin) -> Conversation:
    # The JSON store's files repeat the thread under this key, in base64, which Redact cannot reach.
    record = values.without(fields.as_object(record), "threadd")
    metadata, others = values.split_pairs(record, "metadata")
    said = values.each(record, "turns", _read_turn)
    nodes = {values.label(written, "id"): (turn, written) for turn, written in said}
    is_tree = bool(nodes) and "" not in nodes
    if is_tree and len(nodes) < len(said):
        raise InvalidInput("two of its turns have the same id")
    paths = _paths(nodes, values.label(record, "current_tip")) if is_tree else [values.chain(said)]
    times = [turn.created_at.ToNanoseconds() for turn in paths[0] if turn.HasField("created_at")]
    return Conversation(
        NAME,
        paths[0],
        branches=paths[1:],
        is_tree=is_tree,
        unread={"roles" for turn, _ in said if is_tree and turn.role == "event"},
        id=values.label(record, "id"),
        fields=values.thread_fields(metadata=metadata),
        rest=values.emptied(record, turns=list(nodes) if is_tree else [], metadata=others),
        created=values.time(record, "created_at") or min(times, default=0),
        updated=values.time(record, "updated_at") or max(times, default=0),
    )


def _paths(nodes: dict[str, tuple[v1.Turn, Json]], tip: str) -> list[list[v1.Turn]]:
    def read_node(key: str, before: v1.Turn | None) -> list[v1.Turn]:
        turn, written = nodes[key]
        # A turn's control can change later, so its id does not cover it.
        values.follow(turn, before, values.without(written, "metadata", "parent_id"))
        control = values.kind(written.get("metadata"), "control")
        if control == "stop" and before:
            turn.replaces.last_id = before.id
        if control != "skip":
            return [turn]
        hiding = v1.Turn(role="event", replaces=v1.Range(first_id=turn.id, last_id=turn.id))
        return [turn, logs.implied(hiding, turn, "skip")]

    parents = {key: values.label(written, "parent_id") for key, (_, written) in nodes.items()}
    return trees.paths(parents, tip, read_node)


def _read_turn(written: Json) -> tuple[v1.Turn, Any]:
    if not (role := values.kind(written, "role")):
        raise InvalidInput(f"role is missing; give one of {', '.join(_ROLES)}")
    turn = v1.Turn(role=role if role in _ROLES else "event")
    for artifact, at in fields.children(written, "artifacts"):
        kind = fields.string(artifact, "kind", at).strip().lower()
        # ore is written in Go, whose JSON decoder matches keys in any letter case.
        data = fields.optional_child(artifact, "data", at)
        data = {key.lower().replace("_", ""): value for key, value in data.items()}
        if kind == "usage":
            _add_usage(turn.usage, data, f"{at}data.")
        else:
            part = _read_part(kind, data, f"{at}data.")
            turn.parts.append(part or parts.data(kind, artifact, at))
    values.stamp(turn, values.time(written, "timestamp"))
    return values.keep(turn, NAME, written), written | {"role": role}


def _add_usage(usage: v1.Usage, data: Json, at: str) -> None:
    prompt, output, read, written, usage.context_window = (
        fields.tokens(data, f"{kind}tokens", at)
        for kind in ("prompt", "completion", "cacheread", "cachewrite", "total")
    )
    # ore passes on the provider's count. OpenAI's includes the cached tokens. Anthropic's does
    # not, and is nearly always smaller than they are.
    usage.input_tokens += prompt - read - written if prompt >= read + written else prompt
    usage.output_tokens += output
    usage.cache_read_tokens += read
    usage.cache_write_tokens += written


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
