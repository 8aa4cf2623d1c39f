"""The data export of claude.ai: `{uuid, name, chat_messages}`."""

from typing import Any

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.formats.files import values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "claude-ai"

_ROLES = {"human": "user", "user": "user", "assistant": "assistant"}


def recognizes(record: Any) -> bool:
    return isinstance(record, dict) and "chat_messages" in record


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    return Conversation(
        NAME,
        values.chain(values.each(record, "chat_messages", _read_message)),
        id=values.label(record, "uuid"),
        fields=values.thread_fields(
            title=values.label(record, "name"),
            summary=values.label(record, "summary"),
            provider="anthropic",
            model=values.label(record, "model"),
            tags=[NAME],
        ),
        rest=values.emptied(record, chat_messages=[]),
        created=values.time(record, "created_at"),
        updated=values.time(record, "updated_at"),
    )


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
