"""Writes small new conversations in batches of two calls, and merges the others one by one."""

from collections import deque
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from threadd import v1
from threadd.apps.importer import misread, thread_ids
from threadd.apps.importer.destination import Destination, has_media
from threadd.apps.importer.history import History
from threadd.apps.importer.job import BATCH_BYTES, BATCH_TURNS, Job, append
from threadd.apps.importer.merge import Merge
from threadd.apps.importer.report import Notice, Report
from threadd.common.errors import Error, Locked, Unavailable, quoted


class _Sent(NamedTuple):
    jobs: list[Job]
    creates: list[v1.CreateRequest]
    opened: list[Any]
    # The indexes of the jobs that created a thread, and the replies to their appends.
    new: list[int]
    replies: Future[list[Any]]


class Batcher:
    """Batches are appended on the `sender` thread, while the caller reads the next one."""

    def __init__(
        self, destination: Destination, claims: thread_ids.Claims, report: Report, sender: Executor
    ) -> None:
        self._destination = destination
        self._sender = sender
        self._sent: _Sent | None = None
        self._claims = claims
        self._report = report
        self._jobs: list[tuple[Job, bool]] = []
        self._turns = self._bytes = 0
        # The numbers of the files to try again, because one of their threads was leased.
        self.postponed: set[int] = set()

    def add(self, job: Job) -> None:
        conversation = job.conversation
        turns = conversation.turns
        size = sum(turn.ByteSize() for turn in turns)
        is_small = 0 < len(turns) <= BATCH_TURNS and size <= BATCH_BYTES
        is_related = conversation.branches or conversation.charges or conversation.lineage
        is_simple = is_small and not is_related and not any(map(has_media, turns))
        self._jobs.append((job, is_simple))
        self._turns += 1 + len(turns) + sum(map(len, conversation.branches))
        self._bytes += size
        if self._turns >= BATCH_TURNS or self._bytes >= BATCH_BYTES:
            self._send()
        if job.former_id and (former := self._destination.find(job.former_id)):
            self._retire(job, former)

    def flush(self) -> None:
        self._send()
        self._finish()

    def extend(self, job: Job, thread: v1.Thread) -> None:
        """Add a log's tail to its thread, which must be as given. Raises NeedsWholeFile."""
        Merge(job, self._destination, self._claims, self._report).extend(thread)

    def _retire(self, job: Job, former: v1.Thread) -> None:
        """Delete the thread that an earlier version misread the job's conversation as."""
        self.flush()
        if not misread.retire(self._destination, former, job.conversation):
            cause = f"{quoted(former.id)} is a wrong reading of it, but has changed here"
            self._report.notice(Notice("misread", job.file, job.conversation.line, cause))

    def _send(self) -> None:
        self._finish()
        jobs, self._jobs, self._turns, self._bytes = self._jobs, [], 0, 0
        creates = [job.create(thread_ids.candidates(job.conversation)[0]) for job, _ in jobs]
        opened = self._destination.send(creates)
        appends = {}
        for index, ((job, is_simple), reply) in enumerate(zip(jobs, opened, strict=True)):
            if is_simple and not isinstance(reply, Error) and reply.created:
                history = History(reply.thread, created=True)
                turns = job.with_usage(job.conversation.turns)
                appends[index] = append(history, turns, job.conversation.updated)
        replies = self._sender.submit(self._destination.send, list(appends.values()))
        self._sent = _Sent([job for job, _ in jobs], creates, opened, list(appends), replies)

    def _finish(self) -> None:
        sent, self._sent = self._sent, None
        if sent is None:
            return
        appended: dict[int, Any] = {}
        written: set[str] = set()
        unfinished = deque(range(len(sent.jobs)))
        try:
            appended.update(zip(sent.new, sent.replies.result(), strict=True))
            while unfinished:
                index = unfinished.popleft()
                job, thread_id = sent.jobs[index], sent.creates[index].id
                if isinstance(reply := appended.get(index), v1.AppendResponse):
                    if not job.conversation.id:
                        self._claims.claim(job.file_number, thread_id)
                    self._count_added(reply)
                    job.on_stored(job.conversation, reply.head)
                else:
                    self._merge(job, None if thread_id in written else sent.opened[index])
                written.add(thread_id)
        finally:
            # If the import stops here, the rest of the batch has still made threads and turns.
            for index in unfinished:
                if isinstance(opened := sent.opened[index], v1.CreateResponse) and opened.created:
                    self._count_added(appended.get(index))

    def _count_added(self, appended: v1.AppendResponse | Error | None) -> None:
        self._report.count("added")
        if isinstance(appended, v1.AppendResponse):
            self._report.turns_added += appended.added

    def _merge(self, job: Job, opened: v1.CreateResponse | Error | None) -> None:
        try:
            if isinstance(opened, Error):
                raise opened
            Merge(job, self._destination, self._claims, self._report).run(opened)
        except Unavailable:
            raise
        except Error as error:
            if isinstance(error, Locked):
                self.postponed.add(job.file_number)
            self._report.skip(job.file, job.conversation.line, str(error))
