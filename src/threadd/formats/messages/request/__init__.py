"""Builds a provider's request from turns: filters their content, pairs tool calls, then writes."""

from collections.abc import Iterable

from threadd import v1
from threadd.formats.messages import parser
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import (
    anthropic,
    gemini,
    openai_chat,
    openai_responses,
    tool_pairs,
)
from threadd.formats.messages.request.attachments import LoadArtifact
from threadd.formats.messages.request.content import ContentFilter
from threadd.formats.messages.request.model import Repairs

_DIALECTS = {
    "openai-chat": openai_chat.DIALECT,
    "openai-responses": openai_responses.DIALECT,
    "anthropic": anthropic.DIALECT,
    "gemini": gemini.DIALECT,
}


def to_request(
    format: str, turns: Iterable[v1.Turn], load_artifact: LoadArtifact = lambda _: None
) -> tuple[Json, list[v1.Repair]]:
    """The request's fields, and what was changed to make them valid. Events are skipped.

    Fractions in the fields are `Decimal`, so write them with `jsontext.dumps`.
    """
    parser.check_format(format)
    dialect, repairs = _DIALECTS[format], Repairs()
    content_filter = ContentFilter(format, dialect, load_artifact, repairs)
    messages = (
        message
        for turn in turns
        if turn.role != "event"
        for message in content_filter.messages(turn)
    )
    steps = list(tool_pairs.answer_all(tool_pairs.pair(messages, repairs), repairs))
    tool_pairs.name_calls(steps, dialect, repairs)
    return dialect.write(steps, repairs), repairs.in_order()
