"""What the formats with one turn a line have in common."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import values
from threadd.formats.files.model import (
    Conversation,
    Earlier,
    Item,
    NeedsWholeFile,
    Problem,
    Record,
)
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

COUNTS = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
# This turn metadata marks a turn that is no line of its log, and says why it is there.
IMPLIED = "threadd.implied"

Expand = Callable[[Json, v1.Turn], Iterable[v1.Turn]]


def read(
    items: Iterable[Item],
    conversation: Conversation,
    to_turn: Callable[[Json], v1.Turn],
    expand: Expand = lambda _, turn: (turn,),
    earlier: Earlier | None = None,
) -> Iterator[Problem]:
    """Add a turn for each record. One that is JSON but cannot be understood stays as an event.

    `expand` gets each turn once it has its id, and returns it among the turns that it implies.
    """
    ids = _Ids(earlier)
    if earlier:
        conversation.created = earlier.time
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
        time = 0
        try:
            values.stamp(turn, time := values.time(record, "timestamp"))
        except InvalidInput as error:
            yield Problem(item.line, f"{error}; kept without its time")
        if not turn.id:
            turn.id = ids.derive(record, time)
        elif ids.was_taken(turn.id, time):
            raise NeedsWholeFile
        turn.native.format, turn.native.data = conversation.format, _line(item)
        for each in expand(record, turn):
            conversation.turns.append(each)
            conversation.lines[each.id] = item.line


def derived_id(digest: str, occurrence: int) -> str:
    """The id for a record without one. `occurrence` numbers identical records from 1."""
    return f"{values.DERIVED}{digest}-{occurrence}"


def implied(turn: v1.Turn, line: v1.Turn, reason: str, number: int = 1) -> v1.Turn:
    """Mark a turn as one that a line implies. A native export leaves it out."""
    turn.id = derived_id(values.digest(line.id, reason), number)
    turn.metadata[IMPLIED] = reason
    values.stamp(turn, line.created_at.ToNanoseconds())
    return turn


class _Ids:
    """Numbers identical records. In a tail, the store says how many came before."""

    def __init__(self, earlier: Earlier | None) -> None:
        self._earlier = earlier
        self._occurrences: dict[str, int] = {}

    def derive(self, record: Json, time: int) -> str:
        digest = values.digest(record)
        count = self._occurrences.get(digest) or self._count_earlier(digest, time)
        self._occurrences[digest] = count + 1
        return derived_id(digest, count + 1)

    def was_taken(self, turn_id: str, time: int) -> bool:
        # A record that is newer than all earlier ones repeats none, so the store is not asked.
        earlier = self._earlier
        return earlier is not None and time <= earlier.latest and earlier.has_turn(turn_id)

    def _count_earlier(self, digest: str, time: int) -> int:
        def is_free(occurrence: int) -> bool:
            return not self.was_taken(derived_id(digest, occurrence), time)

        if self._earlier is None:
            return 0
        free = 1
        while not is_free(free):
            free *= 2
        return bisect_left(range(1, free), True, lo=free // 2, key=is_free)


def _line(record: Record) -> bytes:
    return jsontext.encoded(record.value) if b"\n" in record.data else record.data
