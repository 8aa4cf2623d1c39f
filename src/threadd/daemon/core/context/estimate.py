"""What a turn will cost in a request, estimated without a tokenizer."""

import math
from typing import NamedTuple

from threadd import v1
from threadd.formats.messages import anthropic, openai_responses, speakers
from threadd.formats.messages.request import attachments, thinking

_BYTES_PER_TOKEN = 3.5
# The tokens that a provider adds around each message, and around each tool call or result.
_TURN_TOKENS = 4
_TOOL_TOKENS = 8
# The guess for a picture or file that cannot be measured, such as one that is given by address.
_UNMEASURED_TOKENS = 1600
_RECORDING_BYTES_PER_TOKEN = 64
# What stands in the request for a file that is not sent.
NOTE_TOKENS = 12


class _Prices(NamedTuple):
    """A provider scales a picture to within `side`, and counts the square tiles that cover it."""

    side: int
    tile: int
    tile_tokens: int
    least: int
    most: int
    page_tokens: int


_OPENAI = _Prices(side=2048, tile=32, tile_tokens=1, least=255, most=1536, page_tokens=2300)
_PRICES = {
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": _Prices(side=2576, tile=28, tile_tokens=1, least=1, most=4784, page_tokens=2300),
    "gemini": _Prices(side=3072, tile=768, tile_tokens=258, least=258, most=4128, page_tokens=560),
}


class Weight(NamedTuple):
    tokens: int
    # The size of the text alone. The request that carries it is larger.
    bytes: int
    # How many of the tokens are Anthropic's thinking, which is not always sent.
    thinking: int = 0


class Attachment(NamedTuple):
    """What is known of an image or a file. A measure that is not known is 0."""

    media_type: str
    size: int = 0
    width: int = 0
    height: int = 0
    is_animated: bool = False
    pages: int = 0
    # A text file is sent as text. Any other is sent as it is, if the format carries it.
    is_text: bool = False
    is_carried: bool = False
    # For an artifact, its id, and the role that sends it.
    artifact_id: str = ""
    role: str = ""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


def weigh(turn: v1.Turn, format: str) -> Weight:
    """The weight of the turn without its attachments."""
    tokens, size, thought = _TURN_TOKENS, 0, 0
    is_own = turn.native.format == format
    # OpenAI's Responses accepts reasoning only as its own native item, never by its signature.
    signer = None if format == openai_responses.NAME else format
    for part in turn.parts:
        text = ""
        match kind := part.WhichOneof("kind"):
            case "text":
                text = part.text
            case "tool_call":
                text = part.tool_call.name + part.tool_call.arguments
                tokens += _TOOL_TOKENS
            case "tool_result":
                text = part.tool_result.text or part.tool_result.structured
                tokens += _TOOL_TOKENS
            case "reasoning" if is_own or part.reasoning.signature_format == signer:
                text = part.reasoning.text or part.reasoning.signature
            case "data" if is_own or (format == anthropic.NAME and thinking.is_thinking(part)):
                text = part.data.value
            case "data" if speakers.is_system_prompt(part):
                text = part.data.value
        length = len(text) if text.isascii() else len(text.encode())
        size += length
        if kind != "text" and format == anthropic.NAME and thinking.is_thinking(part):
            thought += length
    return Weight(tokens + _text_tokens(size), size, _text_tokens(thought))


def attachment_tokens(attachment: Attachment, format: str) -> int:
    prices = _PRICES[format]
    if attachment.is_text:
        return _text_tokens(attachment.size)
    if not attachment.is_carried:
        return NOTE_TOKENS
    if attachment.width:
        sides = attachment.width, attachment.height
        factor = min(1, prices.side / max(sides))
        tiles = math.prod(math.ceil(side * factor / prices.tile) for side in sides)
        return max(prices.least, min(prices.most, tiles * prices.tile_tokens))
    if attachment.media_type == attachments.PDF and attachment.pages:
        return attachment.pages * prices.page_tokens
    if attachment.is_image:
        return _UNMEASURED_TOKENS
    return max(_UNMEASURED_TOKENS, attachment.size // _RECORDING_BYTES_PER_TOKEN)


def _text_tokens(size: int) -> int:
    return math.ceil(size / _BYTES_PER_TOKEN)
