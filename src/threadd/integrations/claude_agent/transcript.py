"""Converts entries to the same turns that an import makes, so that none is stored twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.common.limits import NAME_BYTES
from threadd.formats.files import Conversation, claude_code, logs, values
from threadd.formats.messages.fields import Json, as_object


def entries_in(turns: Iterable[v1.Turn]) -> list[Any]:
    """The entries among a thread's turns. An import also keeps lines that repeat a uuid."""
    entries, uuids = [], set()
    for turn in turns:
        if _is_entry(turn):
            entry = jsontext.loads_plain(turn.native.data)
            if not (uuid := values.label(entry, "uuid")) or uuid not in uuids:
                uuids.add(uuid)
                entries.append(entry)
    return entries


class Transcript:
    """An index of a thread's turns, with just enough to deduplicate and add the next entry."""

    def __init__(self, head: str, turns: Iterable[v1.Turn]) -> None:
        self.head = head
        # The seq of the last turn that the SDK delivered. Later turns came from other writers.
        self.delivered = 0
        # True once the thread is known to have the store's user, app and ttl.
        self.has_fields = False
        self._description = claude_code.Description()
        self._updated = 0
        self._length = 0
        self._seq_by_id: dict[str, int] = {}
        self._seq_by_uuid: dict[str, int] = {}
        # The tokens counted so far for each reply, whose lines all repeat its usage.
        self._counted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for turn in turns:
            self._note(_record(turn.native.data) if _is_entry(turn) else {}, turn)

    def add(self, entry: bytes, as_event: bool = False) -> v1.Turn | None:
        """The turn for an entry, or None if the thread has it."""
        record = _record(entry)
        uuid = values.label(record, "uuid")
        if uuid in self._seq_by_uuid:
            self.delivered = max(self.delivered, self._seq_by_uuid[uuid])
            return None
        turn_id = uuid
        if not 0 < len(uuid.encode()) <= NAME_BYTES or uuid in self._seq_by_id:
            turn_id = self._derived_id(record or entry.decode())
        if turn_id in self._seq_by_id:
            self.delivered = self._seq_by_id[turn_id]
            return None
        turn = v1.Turn(role="event") if as_event else self._read(record)
        turn.id = turn_id
        turn.native.format, turn.native.data = claude_code.NAME, entry
        self._note(record, turn)
        self.delivered = self._length
        return turn

    def source(self, session_thread: str) -> Conversation:
        """What the entries so far say about their thread, without its turns."""
        fields = self._description.fields(session_thread)
        return Conversation(claude_code.NAME, [], fields=fields, updated=self._updated)

    def _derived_id(self, content: Json | str) -> str:
        """Number equal entries in order, reusing a turn that an import stored ahead of the SDK."""
        digest, occurrence = values.digest(content), 1
        while 0 < self._seq_by_id.get(logs.derived_id(digest, occurrence), 0) <= self.delivered:
            occurrence += 1
        return logs.derived_id(digest, occurrence)

    def _read(self, record: Json) -> v1.Turn:
        turn = v1.Turn(role="event")
        with suppress(InvalidInput):
            turn = claude_code.to_turn(record)
        values.stamp(turn, _time(record))
        if claude_code.is_compaction(record) and self._length:
            turn.replaces.last = self._length
        if reply := claude_code.reply_id(record, turn):
            for name in logs.COUNTS:
                more = getattr(turn.usage, name) - self._counted[reply][name]
                setattr(turn.usage, name, max(0, more))
        return turn

    def _note(self, record: Json, turn: v1.Turn) -> None:
        self._length += 1
        self._seq_by_id[turn.id] = self._length
        if uuid := values.label(record, "uuid"):
            self._seq_by_uuid.setdefault(uuid, self._length)
        if reply := claude_code.reply_id(record, turn):
            self._counted[reply].update({name: getattr(turn.usage, name) for name in logs.COUNTS})
        self._description.note(record, turn)
        self._updated = max(self._updated, _time(record))


def _is_entry(turn: v1.Turn) -> bool:
    return turn.native.format == claude_code.NAME


def _time(record: Json) -> int:
    try:
        return values.time(record, "timestamp")
    except InvalidInput:
        return 0


def _record(entry: bytes) -> Json:
    """Parse an entry as an import does. If it is not strict JSON, keep only its uuid."""
    try:
        return as_object(jsontext.loads(entry, "the entry"))
    except InvalidInput:
        uuid = values.label(jsontext.loads_plain(entry), "uuid")
        return {"uuid": uuid} if uuid else {}
