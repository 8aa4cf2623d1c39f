"""The daemon calls that an import makes. `DryRun` overrides them to write nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from google.protobuf.message import Message

import threadd
from threadd import v1
from threadd.apps.importer.history import History
from threadd.common.errors import Error, InvalidInput, NotFound, Reason
from threadd.formats.messages.media import media_in


class Destination:
    def __init__(self, db: "threadd.Client") -> None:
        self._db = db

    def send(self, requests: Sequence[Message]) -> list[Any]:
        """Send independent writes, and return each one's reply or Error."""
        try:
            return self._db.batch(requests) if requests else []
        except InvalidInput as error:
            # The batch as a whole exceeds a limit, so send it in halves.
            if len(requests) == 1:
                return [error]
            half = len(requests) // 2
            return self.send(requests[:half]) + self.send(requests[half:])

    def write(self, *requests: Message) -> Any:
        """Apply the writes atomically, and return the last one's reply."""
        return self._db.batch(requests, atomic=True)[-1]

    def rewrite(
        self, before: Sequence[Message], append: v1.AppendRequest, after: Sequence[Message]
    ) -> v1.AppendResponse:
        """Apply the writes atomically, and return the append's reply."""
        reply: v1.AppendResponse = self._db.batch([*before, append, *after], atomic=True)[
            len(before)
        ]
        return reply

    def history(self, opened: v1.CreateResponse) -> History:
        thread = opened.thread
        if not thread.turn_count:
            return History(thread, opened.created)
        pages = list(self._db.stream(v1.ReadRequest(thread_id=thread.id)))
        thread.head, thread.turn_count = pages[0].head, pages[0].turn_count
        return History(thread, opened.created, (turn for page in pages for turn in page.turns))

    def fork(self, source: History, request: v1.CreateForkRequest) -> History:
        """The fork with the request's id, made if it is not there."""
        try:
            return source.prefix(request.at, self.write(request).thread)
        except Error as error:
            if error.reason != Reason.THREAD_EXISTS:
                raise
        return self.history(v1.CreateResponse(thread=self._get(request.id)))

    def find(self, name: str) -> v1.Thread | None:
        """The thread with this id or fingerprint."""
        with suppress(NotFound):
            thread: v1.Thread = self._db.call(v1.GetRequest(thread_id=name)).thread
            return thread
        return None

    def read(self, thread: v1.Thread) -> History:
        return self.history(v1.CreateResponse(thread=thread))

    def seq_of(self, thread_id: str, turn_id: str) -> int:
        """The turn's seq, or 0 if there is no such thread or turn."""
        wanted = v1.Range(first_id=turn_id, last_id=turn_id)
        request = v1.ReadRequest(thread_id=thread_id, range=wanted, view=v1.View.VIEW_PARTS)
        with suppress(NotFound):
            [page] = self._db.stream(request)
            return int(page.turns[0].seq)
        return 0

    def family(self, thread_id: str) -> list[v1.Thread]:
        pages = self._db.stream(v1.TreeRequest(thread_id=thread_id))
        return [each.thread for page in pages for each in page.relatives if each.HasField("thread")]

    def records(self, scope: v1.Scope, keys: Sequence[bytes]) -> Iterator[v1.Record]:
        request = v1.GetRecordsRequest(scope=scope, keys=keys)
        while True:
            page = self._db.call(request)
            yield from page.records
            if not page.resume_token:
                return
            request.resume_token = page.resume_token

    def state(self, thread_id: str) -> dict[str, str] | None:
        """The thread's state, or None for a thread that a dry run only pretended to create."""
        return dict(self._db.call(v1.GetStateRequest(scope=v1.Scope(thread_id=thread_id))).values)

    def with_artifacts(self, thread_id: str, turn: v1.Turn) -> v1.Turn:
        """The turn with its images and files as artifacts of the thread."""
        if not has_media(turn):
            return turn
        thread = self._db.thread(thread_id, check=False)
        copy = deepcopy(turn)
        for media in _inline_media(copy):
            # Media that the daemon refuses, such as a damaged image, stays inline in its turn.
            with suppress(InvalidInput):
                artifact = thread.put_artifact(
                    media.inline, name=media.name, media_type=media.media_type
                )
                media.artifact_id, media.media_type = artifact.id, artifact.media_type
        return copy

    def _get(self, thread_id: str) -> v1.Thread:
        thread: v1.Thread = self._db.call(v1.GetRequest(thread_id=thread_id)).thread
        if thread.id != thread_id:
            raise NotFound(f"{thread_id} is only a fingerprint")
        return thread


def has_media(turn: v1.Turn) -> bool:
    return next(_inline_media(turn), None) is not None


def _inline_media(turn: v1.Turn) -> Iterator[v1.Media]:
    return (media for media in media_in(turn) if media.HasField("inline"))
