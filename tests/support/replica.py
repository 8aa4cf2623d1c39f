"""A copy of a namespace that a watcher keeps up from the change log."""

import json
import uuid
from dataclasses import dataclass, field

_PATIENCE_SECONDS = 120


@dataclass
class Copy:
    # The text and the annotations of each turn.
    turns: list[tuple[str, dict]] = field(default_factory=list)
    inbox_count: int = 0


class Replica:
    """It reads a thread only at the start, and when it is told of a redaction."""

    def __init__(self, db):
        self._db = db
        self._watch = db.watch(timeout=_PATIENCE_SECONDS)
        self._start = self._watch.cursor
        self.events = []
        self.threads = {info.id: self._read(info.id) for info in db.list()}

    def close(self):
        self._watch.close()

    def catch_up(self):
        """Write a marker, and apply the events up to it, so that no test waits for a silence."""
        marker = uuid.uuid4().hex
        self._db.user("watcher").state["marker"] = marker
        for event in self._watch:
            self.events.append(event)
            if not event.thread_id and event.state == {"marker": marker}:
                return
            self._apply(event)
        raise AssertionError("GAPLESS: the marker never came")

    def check_replay(self):
        """A late watcher gets the same changes, though an append may come in more pieces."""
        replayed = []
        with self._db.watch(cursor=self._start, timeout=_PATIENCE_SECONDS) as watch:
            for event in watch:
                replayed.append(event)
                if event.cursor == self.events[-1].cursor:
                    break
        assert _outline(replayed) == _outline(self.events), "GAPLESS: a replay differs"

    def _read(self, id):
        chat = self._db.thread(id, check=False)
        return Copy([(turn.text, turn.annotations) for turn in chat.turns()], len(chat.inbox()))

    def _apply(self, event):
        id, copy = event.thread_id, self.threads.get(event.thread_id)
        match event.kind:
            case "created":
                assert copy is None, f"GAPLESS: {id} was never deleted"
                self.threads[id] = Copy()
            case "forked":
                self.threads[event.forked.fork_id].turns = copy.turns[: event.forked.at]
            case "deleted":
                del self.threads[id]
            case "appended":
                seqs = _seqs(event.appended.range)
                assert seqs[0] == len(copy.turns) + 1, f"GAPLESS: {id} goes on at {seqs}"
                added = [(turn.text, turn.annotations) for turn in event.turns]
                copy.turns += [("", {})] * len(seqs) if event.appended.removed else added
                if event.appended.accepted:
                    copy.inbox_count = 0
            case "truncated":
                assert event.truncated.range.last == len(copy.turns), "GAPLESS"
                del copy.turns[event.truncated.range.first - 1 :]
            case "enqueued":
                copy.inbox_count += event.enqueued.count
            case "updated" if "inbox_count" in event.updated.fields:
                copy.inbox_count = 0
            case "annotated":
                change = event.annotated
                text, old = copy.turns[change.seq - 1]
                kept = {name: value for name, value in old.items() if name not in change.names}
                new = {name: json.loads(value) for name, value in change.values.items()}
                copy.turns[change.seq - 1] = text, kept | new
            case "redacted":
                # It keeps the texts that the event does not name, so that a missing seq shows.
                for seq, (text, annotations) in enumerate(self._read(id).turns, 1):
                    kept = text if seq in event.redacted.seqs else copy.turns[seq - 1][0]
                    copy.turns[seq - 1] = kept, annotations


def _seqs(ends):
    return range(ends.first, ends.last + 1)


def _outline(events):
    return [
        (event.thread_uid, event.kind, seq)
        for event in events
        for seq in (_seqs(event.appended.range) if event.appended else [0])
    ]
