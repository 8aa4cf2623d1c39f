"""Writes many small conversations with two calls, and merges the others one by one."""

from threadd import v1
from threadd.errors import Error, Locked, Unavailable
from threadd.transfer.importing import naming
from threadd.transfer.importing.destination import Destination, has_media
from threadd.transfer.importing.history import History
from threadd.transfer.importing.job import BATCH_BYTES, BATCH_TURNS, Job, append
from threadd.transfer.importing.merging import Merge
from threadd.transfer.importing.report import Report


class Batcher:
    def __init__(self, destination: Destination, claims: naming.Claims, report: Report) -> None:
        self._destination = destination
        self._claims = claims
        self._report = report
        self._jobs: list[tuple[Job, bool]] = []
        self._turns = self._bytes = 0
        # Files with a thread that a lease kept closed.
        self.postponed: set[int] = set()

    def add(self, job: Job) -> None:
        conversation = job.conversation
        turns = conversation.turns
        size = sum(turn.ByteSize() for turn in turns)
        is_small = 0 < len(turns) <= BATCH_TURNS and size <= BATCH_BYTES
        is_simple = is_small and not conversation.branches and not any(map(has_media, turns))
        self._jobs.append((job, is_simple))
        self._turns += 1 + len(turns) + sum(map(len, conversation.branches))
        self._bytes += size
        if self._turns >= BATCH_TURNS or self._bytes >= BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        jobs, self._jobs, self._turns, self._bytes = self._jobs, [], 0, 0
        creates = [job.create(naming.candidates(job.conversation)[0]) for job, _ in jobs]
        opened = self._destination.send(creates)
        new = {
            index: History(reply.thread, created=True)
            for index, ((_, is_simple), reply) in enumerate(zip(jobs, opened, strict=True))
            if is_simple and not isinstance(reply, Error) and reply.created
        }
        appends = [self._whole(jobs[index][0], history) for index, history in new.items()]
        appended = dict(zip(new, self._destination.send(appends), strict=True))

        written: set[str] = set()
        for index, (job, _) in enumerate(jobs):
            reply, thread_id = appended.get(index), creates[index].id
            if isinstance(reply, v1.AppendResponse):
                if not job.conversation.id:
                    self._claims.claim(job.file_number, thread_id)
                self._report.count("added")
                self._report.turns_added += reply.added
            else:
                self._merge(job, None if thread_id in written else opened[index])
            written.add(thread_id)

    def _whole(self, job: Job, history: History) -> v1.AppendRequest:
        return append(history, job.with_usage(job.conversation.turns), job.conversation.updated)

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
