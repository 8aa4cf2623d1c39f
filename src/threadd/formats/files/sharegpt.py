"""ShareGPT, as data sets for fine-tuning use it: `{"conversations": [{from, value}]}`."""

from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import extras, message_lists, records, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "sharegpt"

_KEY = "conversations"
_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "assistant", "model"), "assistant"),
    "function_call": "assistant",
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
}


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "from" in value and "value" in value


def recognizes(record: Any) -> bool:
    listed = record.get(_KEY) if isinstance(record, dict) else record
    return isinstance(listed, list) and any(map(is_message, listed))


def read(record: Any, origin: Origin) -> Conversation:
    record = {_KEY: record} if isinstance(record, list) else fields.as_object(record)
    turns = values.each(record, _KEY, _read_message)
    written = records.elements_as_written(origin.text, _KEY, record[_KEY])
    for (turn, _), data in zip(turns, written, strict=False):
        turn.native.data = data
    if system := fields.optional_string(record, "system"):
        turns.insert(0, _read_message({"from": "system", "value": system}))
    _pair_calls([turn for turn, _ in turns])
    rest = values.emptied(record, conversations=[], system=True)
    conversation = message_lists.describe(
        NAME, values.chain(turns), {} if rest == {_KEY: []} else rest
    )
    beside = (values.without(each, "from", "value") for each in record[_KEY] or () if len(each) > 2)
    conversation.unread = {sign for each in beside for sign in extras.signs(each)}
    conversation.unread |= message_lists.unread_beside(conversation)
    return conversation


def _read_message(message: Json) -> tuple[v1.Turn, Any]:
    if not (speaker := values.kind(message, "from")):
        raise InvalidInput(f"from is missing; give one of {', '.join(_ROLES)}")
    text = fields.json_text(message, "value")
    turn = v1.Turn(role=_ROLES.get(speaker, "event"))
    if turn.role == "tool":
        turn.parts.add(tool_result=v1.ToolResult(text=text))
    elif speaker == "function_call" and (calls := _read_calls(text)):
        turn.parts.extend(v1.Part(tool_call=call) for call in calls)
    elif text:
        turn.parts.add(text=text)
    return values.keep(turn, NAME, message), [speaker, text]


def _read_calls(text: str) -> list[v1.ToolCall]:
    """One call or a list of them; none if the model wrote something else."""
    try:
        written = jsontext.loads(text, "value")
        calls = map(fields.as_object, written if isinstance(written, list) else [written])
        return [
            v1.ToolCall(name=fields.string(c, "name"), arguments=fields.json_text(c, "arguments"))
            for c in calls
        ]
    except InvalidInput:
        return []


def _pair_calls(turns: list[v1.Turn]) -> None:
    """The format has no call ids: a result answers the first open call of the turn before it."""
    open_calls: list[v1.ToolCall] = []
    for seq, turn in enumerate(turns, 1):
        if turn.role != "tool":
            open_calls = [part.tool_call for part in turn.parts if part.HasField("tool_call")]
            for number, call in enumerate(open_calls, 1):
                call.id = f"call_{seq}_{number}"
        elif open_calls:
            call, result = open_calls.pop(0), turn.parts[0].tool_result
            result.call_id, result.name = call.id, call.name


FORMAT = DocumentFormat(NAME, recognizes, read)
