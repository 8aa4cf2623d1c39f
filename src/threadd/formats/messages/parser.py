"""One native message to a turn, whatever its format."""

from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import Limits
from threadd.formats.messages import anthropic, fields, gemini, openai_chat, openai_responses

# The reader of each format.
FORMATS = {
    openai_chat.NAME: openai_chat.read,
    openai_responses.NAME: openai_responses.read,
    anthropic.NAME: anthropic.read,
    gemini.NAME: gemini.read,
}


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise InvalidInput(f"format {quoted(format)} is unknown; give one of {', '.join(FORMATS)}")


def parse(format: str, data: bytes, max_depth: int = Limits.max_json_depth) -> v1.Turn:
    """The turn that one native message stands for, without `native` or `id`."""
    return to_turn(format, jsontext.loads(data, f"the {format} message", max_depth))


def to_turn(format: str, message: dict[str, Any]) -> v1.Turn:
    """Like `parse`, for a message that is already parsed."""
    check_format(format)
    if not isinstance(message, dict):
        raise fields.wrong(f"the {format} message", message, "one JSON object")
    try:
        return FORMATS[format](message)
    except InvalidInput as error:
        raise InvalidInput(f"in the {format} message, {error}") from None
