"""Keeps what was redacted in a thread out of all that an import of its source goes on to write."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import chain

from threadd import v1
from threadd.apps.importer.history import History
from threadd.common import jsontext
from threadd.formats.files import Conversation, settings, values
from threadd.formats.redaction.entries import redact_fields, redact_turn
from threadd.formats.redaction.recovery import Recovered, keeping_markers


def is_earlier_export(source: Conversation, held: History) -> bool:
    """Whether a document has the id of a redacted thread that was written here, not imported.

    Such a file, as of the JSON store, has no turn in common with the thread to compare.
    """
    was_imported = any(id.startswith(values.DERIVED) for id in held.turns)
    is_redacted = held.thread.HasField("redacted_up_to")
    return is_redacted and bool(held.stored) and not (source.is_log or was_imported)


class Redactions(Recovered):
    def learn(self, stored: Iterable[v1.Turn], source: Conversation) -> None:
        """Compare the redacted turns with the source's. A tool's fork may give them other ids."""
        if not (redacted := [turn for turn in stored if turn.redacted]):
            return
        by_id = {turn.id: turn for turn in chain(source.turns, *source.branches)}
        by_time = defaultdict(list)
        for turn in by_id.values():
            by_time[turn.role, turn.created_at.ToNanoseconds()].append(turn)
        for turn in redacted:
            if turn.id in by_id:
                self.compare(turn, by_id[turn.id])
            elif len(alike := by_time[turn.role, turn.created_at.ToNanoseconds()]) == 1:
                self.compare(turn, alike[0])

    def turn(self, turn: v1.Turn) -> v1.Turn:
        """The turn as it may be stored. The source's own stays, to be compared with others."""
        if self:
            redact_turn(turn := deepcopy(turn), self.redactor)
        return turn

    def changes(
        self, fields: v1.ThreadFields, state: Mapping[str, str], held: Mapping[str, str]
    ) -> tuple[v1.ThreadFields, dict[str, str]]:
        """The fields and state as they may be set, given the state that the thread has."""
        fields, state, key = deepcopy(fields), dict(state), settings.STATE_KEY
        if self:
            redact_fields(fields, self.redactor)
            state = {name: self.redactor.json(value) for name, value in state.items()}
        if key in state and key in held:
            before, now = (jsontext.loads(each[key], "the state") for each in (held, state))
            state[key] = jsontext.dumps(now := keeping_markers(before, now))
            if jsontext.equal(before, now):
                del state[key]
        return fields, state
