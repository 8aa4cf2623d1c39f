"""What the formats with one turn a line have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import values
from threadd.formats.files.model import Conversation, Item, Problem, Record
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

COUNTS = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")


def read(
    items: Iterable[Item], conversation: Conversation, to_turn: Callable[[Json], v1.Turn]
) -> Iterator[Problem]:
    """Add a turn for each record. One that is JSON but cannot be understood stays as an event."""
    occurrences = Counter[str]()
    for item in items:
        if isinstance(item, Problem):
            yield item
            continue
        try:
            record = fields.as_object(item.value)
        except InvalidInput as error:
            yield Problem(item.line, str(error))
            continue
        try:
            turn = to_turn(record)
        except InvalidInput as error:
            yield Problem(item.line, f"{error}; kept as an event")
            turn = v1.Turn(role="event")
        try:
            values.stamp(turn, values.time(record, "timestamp"))
        except InvalidInput as error:
            yield Problem(item.line, f"{error}; kept without its time")
        if not turn.id:
            digest = values.digest(record)
            occurrences[digest] += 1
            turn.id = derived_id(digest, occurrences[digest])
        turn.native.format, turn.native.data = conversation.format, _line(item)
        conversation.turns.append(turn)
        conversation.lines[turn.id] = item.line


def derived_id(digest: str, occurrence: int) -> str:
    """The id for a record without one. `occurrence` numbers identical records from 1."""
    return f"{values.DERIVED}{digest}-{occurrence}"


def _line(record: Record) -> bytes:
    return jsontext.encoded(record.value) if b"\n" in record.data else record.data
