"""A session of the OpenAI Agents SDK, as the thread that `ThreaddSession` would have written."""

from typing import Any

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.formats.files import message_lists, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields, openai_responses
from threadd.formats.messages.fields import Json

NAME = "openai-agents"


def recognizes(record: Any) -> bool:
    return isinstance(record, dict) and {"session_id", "agent_messages"} <= record.keys()


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    return Conversation(
        NAME,
        _path(record),
        id=values.label(record, "session_id"),
        fields=values.thread_fields(tags=[NAME]),
        branches=values.each(record, "branches", _path) if record.get("branches") else [],
    )


def _path(holder: Json) -> list[v1.Turn]:
    return values.chain(values.each(holder, "agent_messages", _read_row))


def _read_row(row: Json) -> tuple[v1.Turn, Any]:
    item = row.get("item")
    try:
        turn = message_lists.read_message(openai_responses.NAME, fields.as_object(item))
    except InvalidInput:  # The SDK stores other things too, such as encrypted envelopes.
        turn = values.keep(v1.Turn(role="event"), NAME, item)
    values.stamp(turn, values.time(row, "created_at"))
    return turn, item


FORMAT = DocumentFormat(NAME, recognizes, read)
