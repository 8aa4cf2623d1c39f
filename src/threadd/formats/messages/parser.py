"""One native message to a turn, whatever its format."""

from collections.abc import Mapping
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import Limits
from threadd.formats.messages import (
    ai_sdk,
    anthropic,
    fields,
    gemini,
    openai_chat,
    openai_responses,
    pydantic_ai,
)

# The reader of each vendor's format. Requests are written in these.
FORMATS = {
    openai_chat.NAME: openai_chat.read,
    openai_responses.NAME: openai_responses.read,
    anthropic.NAME: anthropic.read,
    gemini.NAME: gemini.read,
}
# The formats of frameworks, which are only read. Their messages show which they are in.
FRAMEWORKS = {ai_sdk.NAME: ai_sdk, pydantic_ai.NAME: pydantic_ai}
# The reader of every known format.
READERS = FORMATS | {name: module.read for name, module in FRAMEWORKS.items()}


def check_format(format: str, among: Mapping[str, object] = FORMATS) -> None:
    if format not in among:
        problem = "is no API's request" if format in READERS else "is unknown"
        raise InvalidInput(f"format {quoted(format)} {problem}; give one of {', '.join(among)}")


def framework_of(message: Mapping[str, Any]) -> str | None:
    """The framework's format that the message is plainly in, if there is one."""
    if "parts" not in message:
        return None
    return next((name for name, module in FRAMEWORKS.items() if module.recognizes(message)), None)


def is_readable(turn: v1.Turn) -> bool:
    """Whether its native bytes are meant as a message in a known format.

    The first release stored anything under a framework's name as an event. So such an event stays
    one, as do bytes that are plainly something else, such as a list of messages.
    """
    if (format := turn.native.format) not in FRAMEWORKS:
        return format in FORMATS
    data = turn.native.data
    return turn.role != "event" and data.lstrip().startswith(b"{") and b'"parts"' in data


def parse(format: str, data: bytes, max_depth: int = Limits.max_json_depth) -> v1.Turn:
    """The turn that one native message stands for, without `native` or `id`."""
    return to_turn(format, jsontext.loads(data, f"the {format} message", max_depth))


def to_turn(format: str, message: dict[str, Any]) -> v1.Turn:
    """Like `parse`, for a message that is already parsed."""
    check_format(format, READERS)
    if not isinstance(message, dict):
        raise fields.wrong(f"the {format} message", message, "one JSON object")
    try:
        return READERS[format](message)
    except InvalidInput as error:
        raise InvalidInput(f"in the {format} message, {error}") from None
