"""The data export of claude.ai: `{uuid, name, chat_messages}`."""

from typing import Any

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.formats.files import trees, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "claude-ai"

_ROLES = {"human": "user", "user": "user", "assistant": "assistant"}
_NO_PARENT = "00000000-0000-4000-8000-000000000000"


def recognizes(record: Any) -> bool:
    return isinstance(record, dict) and "chat_messages" in record


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    said = values.each(record, "chat_messages", _read_message)
    parents = _parents(values.array(record, "chat_messages"))
    paths = [] if parents else [values.chain(said)]
    if parents:
        nodes = dict(zip(parents, said, strict=True))
        paths = trees.paths(
            parents,
            values.label(record, "current_leaf_message_uuid"),
            lambda key, before: [values.follow(nodes[key][0], before, nodes[key][1])],
        )
    return Conversation(
        NAME,
        paths[0],
        branches=paths[1:],
        is_tree=bool(parents),
        unread={"roles" for turn, _ in said if parents and turn.role == "event"},
        id=values.label(record, "uuid"),
        fields=values.thread_fields(
            title=values.label(record, "name"),
            summary=values.label(record, "summary"),
            provider="anthropic",
            model=values.label(record, "model"),
            tags=[NAME],
        ),
        rest=values.emptied(record, chat_messages=list(parents)),
        created=values.time(record, "created_at"),
        updated=values.time(record, "updated_at"),
    )


def _parents(listed: list[Json]) -> dict[str, str]:
    """Each message's parent, by uuid. Empty if each follows the one before, as in older exports."""
    uuids = [values.label(message, "uuid") for message in listed]
    known = {*uuids, _NO_PARENT}
    if "" in known or len(known) <= len(uuids):
        return {}
    in_order = dict(zip(uuids, [_NO_PARENT, *uuids], strict=False))
    parents = dict(in_order)
    for uuid, message in zip(uuids, listed, strict=True):
        if (parent := values.label(message, "parent_message_uuid")) in known:
            parents[uuid] = parent
    return {} if parents == in_order else parents


def _read_message(message: Json) -> tuple[v1.Turn, Any]:
    given = fields.blocks(values.with_plain_types(message), "content")
    blocks = [block for block, _ in given if not _is_blank(block)]
    content = blocks or fields.optional_string(message, "text")
    turn = messages.to_turn("anthropic", {"role": "assistant", "content": content})
    if not (sender := values.kind(message, "sender")):
        raise InvalidInput("sender is missing; give human or assistant")
    turn.role = _ROLES.get(sender, "event")
    words = [part.text for part in turn.parts if part.text]
    for attachment, at in fields.children(message, "attachments"):
        if text := fields.optional_string(attachment, "extracted_content", at):
            name = values.label(attachment, "file_name")
            turn.parts.add(text=f"{name}:\n{text}" if name else text)
    values.stamp(turn, values.time(message, "created_at"))
    # Only the uuid and text go into the turn's id, because other details vary between exports.
    return values.keep(turn, NAME, message), [values.label(message, "uuid"), words]


def _is_blank(block: Json) -> bool:
    kind = block.get("type")
    return kind in ("text", "thinking") and not block.get(kind)


FORMAT = DocumentFormat(NAME, recognizes, read)
