"""A destination that reads the store and writes nothing."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

import threadd
from threadd import v1
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.history import History
from threadd.common.errors import NotFound, Reason, failure

# This table records the ids of the turns that would have been added, so that overlapping sources
# are counted as in a real import. An empty id marks a thread that would have been made.
_SCHEMA = "CREATE TABLE would (thread TEXT, id TEXT, seq INT); CREATE INDEX of ON would (thread)"


class DryRun(Destination):
    def __init__(self, db: "threadd.Client", scratch: sqlite3.Connection) -> None:
        super().__init__(db)
        self._scratch = scratch
        scratch.executescript(_SCHEMA)

    def send(self, requests: Sequence[Message]) -> list[Any]:
        return [self.write(request) for request in requests]

    def write(self, *requests: Message) -> Any:
        match request := requests[-1]:
            case v1.CreateRequest():
                return self._open(request.id)
            case v1.CreateForkRequest():
                if not (opened := self._open(request.id)).created:
                    raise failure(Reason.THREAD_EXISTS, "the fork is there")
                return v1.CreateForkResponse(thread=opened.thread)
            case v1.AppendRequest():
                thread_id = request.thread_id
                first = self._get(thread_id).turn_count + len(self._added(thread_id)) + 1
                seqs = range(first, first + len(request.turns))
                self._add(thread_id, [(t.id, seq) for seq, t in enumerate(request.turns, first)])
                return v1.AppendResponse(seqs=seqs, added=len(seqs), turn_count=seqs[-1])
        return None

    def rewrite(
        self, before: Sequence[Message], append: v1.AppendRequest, after: Sequence[Message]
    ) -> v1.AppendResponse:
        seqs = range(append.keep + 1, append.keep + len(append.turns) + 1)
        return v1.AppendResponse(seqs=seqs, turn_count=seqs.stop - 1)

    def history(self, opened: v1.CreateResponse) -> History:
        history = super().history(opened)
        for id, seq in self._added(opened.thread.id):
            history.turns[id] = seq, v1.Turn(id=id)
            history.thread.turn_count, history.stored = seq, []
        return history

    def fork(self, source: History, request: v1.CreateForkRequest) -> History:
        fork = super().fork(source, request)
        if fork.created:
            self._add(request.id, [(id, seq) for id, (seq, _) in fork.turns.items()])
        return fork

    def family(self, thread_id: str) -> list[v1.Thread]:
        return [] if self._is_made(thread_id) else super().family(thread_id)

    def state(self, thread_id: str) -> dict[str, str] | None:
        return None if self._is_made(thread_id) else super().state(thread_id)

    def with_artifacts(self, thread_id: str, turn: v1.Turn) -> v1.Turn:
        return turn

    def _open(self, thread_id: str) -> v1.CreateResponse:
        try:
            return v1.CreateResponse(thread=self._get(thread_id))
        except NotFound:
            self._add(thread_id, [("", 0)])
            return v1.CreateResponse(thread=v1.Thread(id=thread_id), created=True)

    def _get(self, thread_id: str) -> v1.Thread:
        return v1.Thread(id=thread_id) if self._is_made(thread_id) else super()._get(thread_id)

    def _is_made(self, thread_id: str) -> bool:
        query = "SELECT 1 FROM would WHERE thread = ? AND id = ''"
        return bool(self._scratch.execute(query, (thread_id,)).fetchone())

    def _added(self, thread_id: str) -> list[tuple[str, int]]:
        query = "SELECT id, seq FROM would WHERE thread = ? AND id != '' ORDER BY seq"
        return self._scratch.execute(query, (thread_id,)).fetchall()

    def _add(self, thread_id: str, turns: list[tuple[str, int]]) -> None:
        rows = ((thread_id, *turn) for turn in turns)
        self._scratch.executemany("INSERT INTO would VALUES (?, ?, ?)", rows)
