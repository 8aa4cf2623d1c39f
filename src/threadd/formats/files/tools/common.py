"""What the readers of several tools share."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import logs, values
from threadd.formats.files.model import Charge, Origin
from threadd.formats.messages.fields import Json

# What a reader may put in `Conversation.unread`.
UNFINISHED = "a reply that is still being written"
UNKNOWN_ROLE = "messages with an unknown role, which are kept as events"

_LARGEST_COST = 10**12


def turn_id(*identity: Any) -> str:
    """A derived id, so that a record which the tool later amends is not imported a second time."""
    return values.DERIVED + values.digest(*identity)


def charge(turn: v1.Turn, is_copy: bool = False) -> Charge:
    """Every file that repeats a turn gives it the same id, time and tokens."""
    tokens = [getattr(turn.usage, name) for name in logs.COUNTS]
    return Charge(values.digest(turn.id, turn.created_at.ToNanoseconds(), tokens), is_copy)


def hiding(turns: Sequence[v1.Turn], reason: str, occasion: Any = None) -> v1.Turn:
    """An event that takes consecutive turns out of Context, and leaves them readable."""
    span = v1.Range(first_id=turns[0].id, last_id=turns[-1].id)
    event = logs.implied(v1.Turn(role="event", replaces=span), turns[-1], reason)
    event.id = turn_id(span.first_id, span.last_id, reason, occasion)
    return event


def with_rewinds(
    messages: Iterable[tuple[list[v1.Turn], bool]], occasion: Any = None
) -> list[v1.Turn]:
    """Join messages, each given with whether it is live, and hide each run of those that aren't."""
    joined = []
    for is_live, run in groupby(messages, key=lambda message: message[1]):
        turns = [turn for message, _ in run for turn in message]
        joined += turns if is_live or not turns else [*turns, hiding(turns, "rewind", occasion)]
    return joined


def summary(text: str) -> v1.Turn:
    return v1.Turn(role="user", parts=[v1.Part(text=text)], injected=True)


def media_part(media: v1.Media) -> v1.Part:
    is_image = media.media_type.startswith("image/")
    return v1.Part(image=media) if is_image else v1.Part(file=media)


def cost(holder: Json, key: str, at: str = "") -> float:
    value = holder.get(key) or 0
    if type(value) not in (int, Decimal) or not 0 <= value <= _LARGEST_COST:
        raise InvalidInput(f"{at}{key} is no cost; give a number of zero or more")
    return float(value)


def metadata(**pairs: str) -> dict[str, str]:
    return {key: value for key, value in pairs.items() if value}


def nearby_text(origin: Origin, path: str) -> str:
    return (origin.nearby(path) or b"").decode("utf-8-sig", errors="replace")


def decoded(value: Any, subject: str) -> Any:
    """A column that holds JSON as text in a database, and the value itself in an export."""
    return jsontext.loads(value, subject) if isinstance(value, str) and value else value
