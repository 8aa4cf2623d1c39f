"""Compares a source's turns with those that a thread holds."""

from collections.abc import Iterable
from copy import deepcopy

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import values


class History:
    """A thread and its turns that have ids, as last seen."""

    def __init__(self, thread: v1.Thread, created: bool, turns: Iterable[v1.Turn] = ()) -> None:
        self.thread = thread
        # Whether this import made the thread.
        self.created = created
        # All its turns as they were read, until the import first writes to it.
        self.stored = list(turns)
        self.turns: dict[str, tuple[int, v1.Turn]] = {
            turn.id: (turn.seq, turn) for turn in self.stored if turn.id
        }

    def cut(self, length: int) -> None:
        self.turns = {id: held for id, held in self.turns.items() if held[0] <= length}

    def extend(self, turns: list[v1.Turn], reply: v1.AppendResponse) -> None:
        self.stored = []
        self.turns.update(
            (turn.id, (seq, turn)) for seq, turn in zip(reply.seqs, turns, strict=True) if turn.id
        )
        self.thread.head, self.thread.turn_count = reply.head, reply.turn_count

    def missing_records(self, log: list[v1.Turn]) -> list[v1.Turn]:
        """The log's records that the thread lacks. An edited record is included, under a new id."""
        missing = []
        for turn in log:
            if turn.id in self.turns and self.was_edited(turn):
                turn = _as_edit(turn)
            if turn.id not in self.turns:
                missing.append(turn)
        return missing

    def shared(self, path: list[v1.Turn]) -> int:
        """Count the path's leading turns that the thread has. An id also covers earlier turns."""
        return next((n for n in range(len(path), 0, -1) if path[n - 1].id in self.turns), 0)

    def diverges_from(self, path: list[v1.Turn]) -> bool:
        """Whether the path diverges from what was imported into this thread before."""
        shared = self.shared(path)
        if shared == len(path):
            return False
        if not shared:
            return self.thread.turn_count > 0
        last = next(id for id in reversed(self.turns) if id.startswith(values.DERIVED))
        return last != path[shared - 1].id

    def prefix(self, at: int, thread: v1.Thread) -> "History":
        """The history of a new fork."""
        fork = History(thread, created=True)
        fork.turns = {id: held for id, held in self.turns.items() if held[0] <= at}
        return fork

    def was_edited(self, turn: v1.Turn) -> bool:
        stored = self.turns[turn.id][1]
        held = stored.native.data
        if turn.id.startswith(values.DERIVED) or stored.redacted or held in (turn.native.data, b""):
            return False
        try:
            return not jsontext.equal(_parsed(held), _parsed(turn.native.data))
        except InvalidInput:
            return True


def _as_edit(turn: v1.Turn) -> v1.Turn:
    edit = deepcopy(turn)
    edit.id = values.DERIVED + values.digest(_parsed(turn.native.data))
    # The original record already counted the usage and replaced the earlier turns.
    edit.ClearField("usage")
    edit.ClearField("replaces")
    return edit


def _parsed(native: bytes) -> object:
    return jsontext.loads(native, "the record")
