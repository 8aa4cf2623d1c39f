"""What a turn will cost in a request, estimated without a tokenizer."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from threadd import v1
from threadd.formats.messages import openai_responses
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request import attachments

_BYTES_PER_TOKEN = 3.5
# The tokens that a provider adds around each message, and around each tool call or result.
_TURN_TOKENS = 4
_TOOL_TOKENS = 8
# About the most that a provider charges for one picture, which it scales down.
_PICTURE_TOKENS = 1600
_RECORDING_BYTES_PER_TOKEN = 64
_RECORDINGS = ("application/pdf", "audio/", "video/")


class Weight(NamedTuple):
    tokens: int
    # The size of the content alone. The request that carries it is larger.
    bytes: int


def weigh(turn: v1.Turn, format: str, artifacts: Mapping[str, v1.Artifact | None]) -> Weight:
    tokens, size = _TURN_TOKENS, 0
    is_own = turn.native.format == format
    # OpenAI's Responses accepts reasoning only as its own native item, never by its signature.
    signer = None if format == openai_responses.NAME else format
    for part in turn.parts:
        text = ""
        match part.WhichOneof("kind"):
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
            case "data" if is_own:
                text = part.data.value
        size += len(text) if text.isascii() else len(text.encode())
    tokens += math.ceil(size / _BYTES_PER_TOKEN)
    for media in media_in(turn):
        stored = artifacts.get(media.artifact_id)
        length = stored.size if stored else len(media.inline)
        media_type = media.media_type or (stored.media_type if stored else "")
        tokens += _media_tokens(media_type or attachments.type_of(media), length)
        size += length
    return Weight(tokens, size)


def _media_tokens(media_type: str, length: int) -> int:
    if media_type.startswith("image/") or not length:
        return _PICTURE_TOKENS
    if media_type.startswith(_RECORDINGS):
        return max(_PICTURE_TOKENS, length // _RECORDING_BYTES_PER_TOKEN)
    return math.ceil(length / _BYTES_PER_TOKEN)
