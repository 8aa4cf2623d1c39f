"""Turns to the fields of a provider's request: sift their content, pair calls, then write."""

from collections.abc import Iterable

from threadd import v1
from threadd.formats.messages import reading
from threadd.formats.messages.fields import Json
from threadd.formats.messages.writing import (
    anthropic,
    gemini,
    openai_chat,
    openai_responses,
    pairing,
)
from threadd.formats.messages.writing.attachments import LoadArtifact
from threadd.formats.messages.writing.content import Sieve
from threadd.formats.messages.writing.model import Repairs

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
    reading.check_format(format)
    dialect, repairs = _DIALECTS[format], Repairs()
    sieve = Sieve(format, dialect, load_artifact, repairs)
    messages = (
        message for turn in turns if turn.role != "event" for message in sieve.messages(turn)
    )
    steps = list(pairing.answer_all(pairing.pair(messages, repairs), repairs))
    pairing.name_calls(steps, dialect, repairs)
    return dialect.write(steps, repairs), repairs.in_order()
