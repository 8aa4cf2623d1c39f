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
        self._branch = claude_code.LiveBranch()
        # The session that this one was forked from, and how many entries it copied.
        self._source, self._copies = "", 0
        self._updated = 0
        self._length = 0
        self._seq_by_id: dict[str, int] = {}
        self._seq_by_uuid: dict[str, int] = {}
        # The tokens counted so far for each reply, whose lines all repeat its usage.
        self._counted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for turn in turns:
            record = _record(turn.native.data) if _is_entry(turn) else {}
            if _is_entry(turn):
                self._branch.place(record, [v1.Turn(id=turn.id, role=turn.role, parts=turn.parts)])
            self._note(record, turn)

    def add(self, entry: bytes, as_event: bool = False) -> list[v1.Turn]:
        """The entry's turn, after an event if it rewinds. There is none if the thread has it."""
        record = _record(entry)
        uuid = values.label(record, "uuid")
        if uuid in self._seq_by_uuid:
            self.delivered = max(self.delivered, self._seq_by_uuid[uuid])
            return []
        turn_id = uuid
        if not 0 < len(uuid.encode()) <= NAME_BYTES or uuid in self._seq_by_id:
            turn_id = self._derived_id(record or entry.decode())
        if turn_id in self._seq_by_id:
            self.delivered = self._seq_by_id[turn_id]
            return []
        turn = v1.Turn(role="event") if as_event else self._read(record)
        turn.id = turn_id
        turn.native.format, turn.native.data = claude_code.NAME, entry
        turns = self._branch.place(record, [turn])
        for each in turns:
            # The first release stored no events for rewinds, and a range may start with one.
            if each.replaces.first_id and each.replaces.first_id not in self._seq_by_id:
                each.ClearField("replaces")
            self._note(record if each is turn else {}, each)
        self.delivered = self._length
        return turns

    def source(self, session_thread: str) -> Conversation:
        """What the entries so far say about their thread, without its turns."""
        fields = self._description.fields(session_thread)
        found = Conversation(claude_code.NAME, [], fields=fields, updated=self._updated)
        if self._source:
            found.lineage = v1.Lineage(source_id=self._source, at=self._copies)
        return found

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
        if turn.HasField("usage") and (reply := claude_code.reply_id(record, turn)):
            for name in logs.COUNTS:
                more = getattr(turn.usage, name) - self._counted[reply][name]
                # The SDK forks within one store, where the source has counted the reply.
                setattr(turn.usage, name, 0 if claude_code.forked_from(record) else max(0, more))
        return turn

    def _note(self, record: Json, turn: v1.Turn) -> None:
        self._length += 1
        self._seq_by_id[turn.id] = self._length
        if uuid := values.label(record, "uuid"):
            self._seq_by_uuid.setdefault(uuid, self._length)
        if reply := claude_code.reply_id(record, turn):
            self._counted[reply].update({name: getattr(turn.usage, name) for name in logs.COUNTS})
        if source := claude_code.forked_from(record):
            self._source, self._copies = source, self._length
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
