"""Keeps sync from bringing back the threads and turns that were deleted here.

The daemon leaves a tombstone for each. `threadd import` ignores them, so it is the way back, and a
tombstone means nothing while its thread or turn is there again.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.apps.importer import thread_ids
from threadd.apps.importer.destination import Destination
from threadd.apps.subagents import PARENT_KEY
from threadd.common import sync
from threadd.common.errors import (
    Conflict,
    Error,
    InvalidInput,
    NotFound,
    Reason,
    Unavailable,
    quoted,
)
from threadd.formats.files import Archived, Conversation, trees


class Deletions(Destination):
    met_archive = False

    def admit(self, conversation: Conversation | Archived) -> bool:
        """Whether to import the conversation. What was deleted of it is taken out."""
        if isinstance(conversation, Archived):
            # An archive restores whatever the store lacks, and may replace its tombstones.
            self.met_archive = True
            return False
        candidates = thread_ids.candidates(conversation)
        # A deleted thread gains no subagent. Those that it had go on.
        parents = filter(None, [conversation.fields.metadata.get(PARENT_KEY)])
        if self._deleted([*candidates, *parents]) and not any(map(self.find, candidates)):
            return False
        if not conversation.is_log and conversation.id:
            if self._leads_to_deleted_fork(conversation.id, conversation.turns):
                return False
            conversation.branches = [
                path
                for path in conversation.branches
                if not self._leads_to_deleted_fork(conversation.id, path)
            ]
        if thread := self.find(candidates[0]):
            self._drop_truncated(conversation, thread)
            return bool(conversation.turns)
        return True

    def send(self, requests: Sequence[Message]) -> list[Any]:
        if not (creates := [each for each in requests if isinstance(each, v1.CreateRequest)]):
            return super().send(requests)
        with suppress(Conflict, InvalidInput):
            return self._db.batch([_guard(creates), *requests], atomic=True)[1:]
        replies = []
        for request in requests:
            try:
                replies.append(self.write(request))
            except Unavailable:
                raise
            except Error as error:
                replies.append(error)
        return replies

    def write(self, *requests: Message) -> Any:
        if not isinstance(create := requests[-1], v1.CreateRequest):
            return super().write(*requests)
        try:
            return super().write(_guard([create]), *requests)
        except Error as error:
            if error.reason != Reason.RECORD_MISMATCH:
                raise
        if thread := self.find(create.id):
            return v1.CreateResponse(thread=thread)
        raise NotFound(f"{quoted(create.id)} was deleted here")

    def _deleted(self, ids: Iterable[str]) -> list[str]:
        by_key = {_tombstone(id): id for id in ids}
        marked = self._db.records.get_many(list(by_key))
        return [by_key[each.key] for each in marked if each and not self.find(by_key[each.key])]

    def _leads_to_deleted_fork(self, base: str, path: list[v1.Turn]) -> bool:
        return bool(self._deleted(trees.fork_id(base, turn) for turn in path))

    def _drop_truncated(self, conversation: Conversation, thread: v1.Thread) -> None:
        records = self._db.thread(thread.id, check=False).records
        if not (marked := {each.key for each in records.scan(sync.TOMBSTONES, keys_only=True)}):
            return
        held = self.read(thread).turns
        for path in (conversation.turns, *conversation.branches):
            _drop(path, {t.id for t in path if _tombstone(t.id) in marked and t.id not in held})


def _guard(creates: list[v1.CreateRequest]) -> v1.WriteRecordsRequest:
    """A write that fails if one of the threads was deleted, which may be since it was admitted.

    This also marks each thread as imported, so that deleting it leaves a tombstone.
    """
    guard = v1.WriteRecordsRequest(scope={"namespace": True})
    for create in creates:
        create.state.setdefault(sync.IMPORT_KEY, "{}")
        guard.expected.add(key=_tombstone(create.id), version=0)
    return guard


def _tombstone(id: str) -> bytes:
    return sync.TOMBSTONES + sync.digest(id)


def _drop(path: list[v1.Turn], gone: set[str]) -> None:
    """Take turns out of a path, and narrow each later range to the turns that are left."""
    ids = [turn.id for turn in path]
    places = {id: place for place, id in enumerate(ids)}
    for turn in path:
        span = turn.replaces
        if gone & {span.first_id, span.last_id}:
            covered = ids[places.get(span.first_id, 0) : places.get(span.last_id, -1) + 1]
            if left := [id for id in covered if id not in gone]:
                span.first_id, span.last_id = span.first_id and left[0], left[-1]
            else:
                turn.ClearField("replaces")
    path[:] = [turn for turn in path if turn.id not in gone]
