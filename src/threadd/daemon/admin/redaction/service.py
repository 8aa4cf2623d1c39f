"""Decides which threads and owners a Redact reaches, and in what order."""

from functools import partial

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import Limits
from threadd.daemon.admin.progress import ProgressStream
from threadd.daemon.admin.redaction import copies, state, turns
from threadd.daemon.admin.redaction.job import Job
from threadd.daemon.core import codec, owners, paging, threads
from threadd.daemon.core.archive import dump_pages
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads.list import Walk
from threadd.daemon.core.turns import history
from threadd.daemon.core.turns.history import Span
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Progress, Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow
from threadd.formats.redaction import MARKER, MEMORY_TAG, Redactor
from threadd.formats.redaction import turns as content

_FEWEST_CHARACTERS = 3


async def redact(
    store: Store,
    namespace: str,
    request: v1.RedactRequest,
    stream: ProgressStream[v1.RedactResponse],
) -> None:
    _check(request, store.limits)
    job = Job(store, namespace, Redactor(request.texts), request.dry_run)
    run = _Run(job, stream.begin("redacting"))
    if request.thread_id:
        thread = await store.read(threads.load, namespace, request.thread_id)
        if request.texts:
            await run.thread(thread.uid)
            await run.memories(thread)
        else:
            await run.whole_turn(thread, request)
    else:
        await run.threads(request.filter)
        await run.owners_named_by(request.filter)
    await run.relatives()
    for page in paging.split(list(job.found.values()), v1.Redaction.ByteSize):
        await stream.send(v1.RedactResponse(redactions=page))


def _check(request: v1.RedactRequest, limits: Limits) -> None:
    """No message here may quote a text."""
    has_turn = bool(request.turn or request.turn_id)
    if bool(request.texts) == has_turn:
        raise InvalidInput("give either a text to redact, or a turn by its seq from 1 or its id")
    if has_turn and not request.thread_id:
        raise InvalidInput("a turn needs thread_id")
    if request.thread_id and request.filter.ListFields():
        raise InvalidInput("give thread_id or filter, not both")
    limits.check("max_metadata_pairs", len(request.texts), "the number of texts")
    limits.check("max_fields_bytes", sum(map(len, request.texts)), "the sum of the texts")
    for text in request.texts:
        if len(text.strip()) < _FEWEST_CHARACTERS or text in MARKER:
            raise InvalidInput(
                f"a text has fewer than {_FEWEST_CHARACTERS} characters, or is part of {MARKER};"
                " give more of it"
            )


class _Run:
    def __init__(self, job: Job, progress: Progress) -> None:
        self._job, self._store, self._progress = job, job.store, progress
        # For each segment, the last seq that has been examined.
        self._examined: dict[bytes, int] = {}
        # The uids of the threads that are done, and of those that may have copies from them.
        self._done: set[bytes] = set()
        self._relatives: set[bytes] = set()
        # The forks, and the keys of the users and apps, that have been visited.
        self._forks: set[bytes] = set()
        self._shared: set[bytes] = set()

    async def threads(self, wanted: v1.Filter) -> None:
        job, walk = self._job, Walk(self._store, self._job.namespace, wanted)
        while not walk.done:
            for _, row in await walk.next():
                await self.thread(row.uid)
                self._progress(len(self._done), 0)
        if walk.damaged:
            everything = owners.of_namespace(job.namespace)
            job.leave(everything, f"damaged threads ({len(walk.damaged)}), which verify names")

    async def memories(self, thread: ThreadRow) -> None:
        await self.threads(v1.Filter(user=thread.info.user, app=thread.info.app, tags=[MEMORY_TAG]))

    async def thread(self, uid: bytes) -> None:
        """The inbox comes first, or a turn could be accepted after the history was examined."""
        job = self._job
        self._done.add(uid)
        if thread := await self._store.read(threads.if_sound, uid):
            await turns.in_inbox(job, thread)
        if thread := await self._store.read(threads.if_sound, uid):
            await self._history(thread, is_asked_for=True)
            await self._own_copies(uid)
            await self._add_forks(uid)
            for owner in (
                owners.of_user(job.namespace, thread.info.app, thread.info.user),
                owners.of_app(job.namespace, thread.info.app),
            ):
                await self._owner(owner)

    async def whole_turn(self, thread: ThreadRow, request: v1.RedactRequest) -> None:
        """The turn comes last, since after a crash only it can say what to look for elsewhere."""

        def locate(txn: Reader) -> tuple[bytes, int, v1.Turn]:
            seq = history.length_at(txn, thread, "turn", request.turn or None, request.turn_id)
            segment = history.segment_at(txn, thread.tip, seq)
            return segment, seq, codec.decode_turn(seq, history.load_turn(txn, segment, seq))

        job = self._job
        segment, seq, turn = await self._store.read(locate)
        job.redactor = content.copies_of(turn)
        for uid in await self._store.read(turns.holders, segment, seq):
            if holder := await self._store.read(threads.if_sound, uid):
                versions = state.Versions(job)
                for span in await self._store.read(turns.spans, holder):
                    await versions.marks(holder, span)
                await self._own_copies(uid)
        await self.memories(thread)
        await turns.rewrite(job, segment, [seq], content.blank)

    async def relatives(self) -> None:
        """Redact the copies that other threads have. Their own turns are only named."""
        while uids := self._relatives - self._done:
            self._done |= uids
            for uid in sorted(uids):
                if thread := await self._store.read(threads.if_sound, uid):
                    await turns.in_inbox(self._job, thread, only_name=True)
                    await self._history(thread, is_asked_for=False)
                    await self._own_copies(uid)

    async def owners_named_by(self, wanted: v1.Filter) -> None:
        """Redact what users and apps own, and the namespace, even where they have no thread."""
        names = {field.name: value for field, value in wanted.ListFields()}
        if names.keys() <= {"user", "app"}:
            found, _ = await dump_pages.shared_owners(self._store, self._job.namespace)
            for owner in found:
                scope = owner.scope
                its = {field.name: value for field, value in scope.ListFields()}
                if scope.HasField("user"):
                    its = {"user": scope.user.user, "app": scope.user.app}
                if all(its.get(name) == value for name, value in names.items()):
                    await self._owner(owner)

    async def _history(self, thread: ThreadRow, *, is_asked_for: bool) -> None:
        job, owner = self._job, owners.of_thread(thread)
        versions, in_turns = state.Versions(job), dict[bytes, bool]()
        with self._store.pins.segment(thread.tip):
            for whole in await self._store.read(turns.spans, thread):
                span = whole._replace(first=max(whole.first, self._examined.get(whole[0], 0) + 1))
                if span.first <= span.last:
                    self._examined[span.segment] = span.last
                    earliest = [
                        await self._turns(owner, span, in_turns, is_asked_for),
                        await versions.marks(thread, span),
                    ]
                    if is_asked_for and (seq := min(filter(None, earliest), default=0)):
                        self._relatives.update(await self._store.read(turns.holders, span[0], seq))
        await copies.name_artifacts(job, owner, in_turns)

    async def _turns(
        self, owner: Owner, span: Span, in_turns: dict[bytes, bool], is_asked_for: bool
    ) -> int:
        """Return the first seq that holds a text or was redacted before, or 0."""
        job, earliest = self._job, 0
        ends = keys.number(span.first), keys.number(span.last + 1)
        prefix, redactor = keys.turns(span.segment), job.redactor
        async for page in job.examine(prefix, lambda _, row: turns.judge(redactor, row), *ends):
            verdicts = {keys.parse_number(rest): verdict for rest, verdict in page}
            for seq, verdict in verdicts.items():
                for what in verdict.left:
                    job.leave(owner, f"{what}, in turn {seq}")
                for artifact in verdict.artifacts:
                    in_turns[artifact] = in_turns.get(artifact, False) or verdict.has_text
                if verdict.has_text or verdict.was_redacted:
                    earliest = earliest or seq
                if verdict.has_text and not is_asked_for:
                    job.leave(owner, f"turn {seq}, which is in no thread that was asked for")
            if is_asked_for and (seqs := [seq for seq in verdicts if verdicts[seq].has_text]):
                edit = partial(content.redact, redactor=redactor)
                await turns.rewrite(job, span.segment, seqs, edit)
        return earliest

    async def _own_copies(self, uid: bytes) -> None:
        job = self._job
        if thread := await self._store.read(threads.if_sound, uid):
            await copies.of_drafts(job, thread)
            await copies.of_fields(job, thread)
            await state.Versions(job).current(thread)
            if thread.edits:
                await copies.of_annotations(job, thread)
            await copies.of_records(job, owners.of_thread(thread))

    async def _add_forks(self, uid: bytes) -> None:
        """A fork has its source's fields and state, whatever turns it shares."""
        sources = [uid]
        while sources:
            async for page in paging.scan(self._store.engine, keys.fork(sources.pop())):
                forks = {fork for fork, _ in page} - self._forks
                self._forks |= forks
                self._relatives |= forks
                sources += forks

    async def _owner(self, owner: Owner) -> None:
        if owner.key not in self._shared:
            self._shared.add(owner.key)
            await state.of_shared(self._job, owner)
            await copies.of_records(self._job, owner)
            await copies.name_artifacts(self._job, owner, {})
