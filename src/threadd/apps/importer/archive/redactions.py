"""Keeps an archive that was made before a redaction from undoing it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, MutableMapping

import threadd
from threadd import v1
from threadd.formats import entries
from threadd.formats.messages.media import media_in
from threadd.formats.redaction import MARKER
from threadd.formats.redaction.entries import redact, redact_fields
from threadd.formats.redaction.recovery import Recovered

_TEXT_FIELDS = ("title", "summary", "cwd")


class Redactions:
    """What one thread shows to be redacted is also kept out of the archive's later owners."""

    def __init__(self, db: "threadd.Client") -> None:
        self._db = db
        self._recovered = Recovered()

    def follow(self, held: v1.Thread, info: v1.Thread, shared: int, own: list[v1.Entry]) -> None:
        """Change an archived thread in place, wherever the stored one has been redacted.

        `own` lacks the first `shared` turns.
        """
        if not held.HasField("redacted_up_to"):
            return
        chat = self._db.thread(held.id, check=False)
        stored = [turn.proto for turn in (*chat.turns(), *chat.inbox())]
        released: set[str] = set()
        for entry, turn, ours in _originals(own, stored, shared):
            self._recovered.compare(ours, turn)
            released |= entries.artifact_ids(entry) - {m.artifact_id for m in media_in(ours)}
            seq = turn.seq
            turn.CopyFrom(ours)
            turn.ClearField("annotations")
            turn.seq = seq
        own[:] = [entry for entry in own if entry.reference.artifact.id not in released]
        self._keep_markers(held, stored, info, own)

    def apply(self, own: list[v1.Entry], info: v1.Thread | None = None) -> None:
        """Redact in place what is about to be loaded."""
        if not self._recovered:
            return
        for entry in own:
            redact(entry, self._recovered.redactor)
        if info is not None:
            redact_fields(info, self._recovered.redactor)
            if any(entry.turn.turn.redacted for entry in own):
                info.redacted_up_to = info.turn_count

    def _keep_markers(
        self, held: v1.Thread, stored: list[v1.Turn], info: v1.Thread, own: list[v1.Entry]
    ) -> None:
        """A value that has the marker stays, since its text may have been in no turn."""
        for name in _TEXT_FIELDS:
            if MARKER in getattr(held, name):
                setattr(info, name, getattr(held, name))
        if any(MARKER in tag for tag in held.tags):
            info.tags[:] = held.tags
        _keep(held.metadata, info.metadata)
        state = self._db.call(v1.GetStateRequest(scope={"thread_id": held.id})).values
        annotations = {turn.seq: turn.annotations for turn in stored}
        archived = {e.record.record.key: e.record.record for e in own if e.HasField("record")}
        for record in self._db.thread(held.id, check=False).records.get_many(list(archived)):
            if record and MARKER.encode() in record.value:
                archived[record.key].CopyFrom(record.proto)
        for entry in own:
            _keep(state, entry.state.values)
            _keep(annotations.get(entry.annotations.seq, {}), entry.annotations.values)


def _keep(held: Mapping[str, str], archived: MutableMapping[str, str]) -> None:
    for key in list(archived):
        if MARKER in held.get(key, ""):
            archived[key] = held[key]


def _originals(
    own: list[v1.Entry], stored: list[v1.Turn], shared: int
) -> Iterator[tuple[v1.Entry, v1.Turn, v1.Turn]]:
    """Each entry whose turn was redacted here, with that turn and the stored one.

    An enqueued turn may have been accepted since, so turns are matched by time and not by seq.
    """
    by_time: defaultdict[tuple[str, int], deque[v1.Turn]] = defaultdict(deque)
    for turn in stored:
        if not 0 < turn.seq <= shared:
            by_time[turn.role, turn.created_at.ToNanoseconds()].append(turn)
    for entry in own:
        turn = entry.enqueued if entry.HasField("enqueued") else entry.turn.turn
        if alike := by_time[turn.role, turn.created_at.ToNanoseconds()]:
            ours = alike.popleft()
            if ours.redacted and ours.id in (turn.id, ""):
                yield entry, turn, ours
