"""Context: the system prompt and the newest turns that fit a budget, as a model's request."""

from collections.abc import Mapping
from functools import partial

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.daemon import heap, tasks
from threadd.daemon.core import codec, paging, threads
from threadd.daemon.core.context import estimate, media_limits, offload, worker, writing
from threadd.daemon.core.context.backlog import Backlog
from threadd.daemon.core.context.cache import Cache
from threadd.daemon.core.context.entries import Entry, Loader
from threadd.daemon.core.context.media_limits import Bounds
from threadd.daemon.core.context.survey import WINDOW_KEY
from threadd.daemon.core.context.window import Choice, Window
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow
from threadd.daemon.workers.standby import Standby
from threadd.formats import messages
from threadd.formats.messages.request import cache_marks
from threadd.formats.messages.request.model import Fix, Options

_IDLE_SECONDS = 300


class Builder:
    """The handler of Context, with the worker and the cache that its calls share."""

    def __init__(self, store: Store) -> None:
        self._store = store
        set_up = partial(worker.set_up, store.limits.max_image_pixels)
        self.helper = Standby("context", set_up, _IDLE_SECONDS)
        self.cache = Cache(2 * store.limits.max_request_bytes)
        store.engine.listen(self.cache.notice)

    async def __call__(self, namespace: str, request: v1.ContextRequest) -> v1.ContextResponse:
        store, max_bytes = self._store, self._store.limits.max_request_bytes
        messages.check_format(request.format)
        if request.cache and request.cache not in cache_marks.TTLS:
            raise InvalidInput(
                f"cache is {quoted(request.cache)}; give {' or '.join(cache_marks.TTLS)}"
            )
        if store.peers:
            await store.peers.follow_erasures()  # The cache drops what any daemon erases.
        thread = await store.read(_thread_at, namespace, request)
        with store.pins.segment(thread.tip), self.cache.of(thread.uid) as cache:
            loader = Loader(store, thread, request.format, self.helper, cache)
            window = Window(Backlog(store, thread, loader), loader, request, max_bytes)
            try:
                choice = await window.choose()
                choice.reply.head = threads.head(thread)
                job, parts, size = await _prepare(loader, choice, request, max_bytes)
                choice.entries.clear()
            finally:
                await window.release()
        if parts > offload.THREAD_PARTS or size > offload.THREAD_BYTES:
            await heap.warm_up(size)
            written = await loader.in_worker(worker.write, job)
            await tasks.pause()
            reply = v1.ContextResponse.FromString(written)
            await tasks.pause()
            return reply
        return await offload.run(lambda: writing.write(job), in_thread=job.is_large)


def _thread_at(txn: Reader, namespace: str, request: v1.ContextRequest) -> ThreadRow:
    thread = threads.load(txn, namespace, request.thread_id)
    at = request.at if request.HasField("at") else None
    thread.info.turn_count = history.length_at(txn, thread, "at", at, request.at_id)
    return thread


async def _prepare(
    loader: Loader, choice: Choice, request: v1.ContextRequest, max_bytes: int
) -> tuple[writing.Job, int, int]:
    """Load all that is sent. Return it with the number of its parts and of its bytes."""
    entries, reply = choice.entries, choice.reply
    turns = ((entry.turn.seq, entry.weight.bytes, entry.attachments) for entry in entries)
    parts = len(entries) + sum(entry.parts for entry in entries)
    plan = await offload.run(
        lambda: media_limits.plan(turns, request.format, max_bytes),
        in_thread=parts > offload.INLINE_PARTS,
    )
    changes = plan.changes
    seqs, frames, thinking = list[int](), list[bytes](), {}
    artifacts: dict[str, tuple[bytes, str, str]] = {}
    windows: dict[int, str] = {}
    size = 0
    for entry in entries:
        seqs.append(seq := entry.turn.seq)
        if seq in changes:
            frames.append(await _refit(loader, entry, changes[seq], request.format, reply))
            size += codec.size(TurnRow(frame=frames[-1]))
        else:
            frames.append(entry.frame or await loader.frame(entry))
            size += entry.size
        for index, attachment in enumerate(entry.attachments):
            is_needed = attachment.artifact_id and index not in changes.get(seq, ())
            is_loaded = artifacts.get(attachment.artifact_id, (b"",))[0]
            if is_needed and not is_loaded and (loaded := await loader.artifact(attachment)):
                artifacts[attachment.artifact_id] = loaded
            size += attachment.size if is_needed else 0
        if entry.weight.thinking:
            thinking[seq] = entry.weight.thinking
            if WINDOW_KEY in entry.turn.metadata:
                windows[seq] = entry.turn.metadata[WINDOW_KEY]
        if len(seqs) % paging.PAGE_ITEMS == 0:
            await tasks.pause()
    options = Options(
        stable=request.stable,
        end_with_user=request.end_with_user,
        cache=request.cache,
        summary=choice.summary,
        changed_at=max(choice.changed_at, plan.changed_at),
        windows=windows,
        late=choice.late,
    )
    job = writing.Job(
        format=request.format,
        options=options,
        seqs=seqs,
        frames=frames,
        artifacts=artifacts,
        reply=reply.SerializeToString(),
        thinking=thinking,
        max_tokens=request.max_tokens,
        max_bytes=max_bytes,
        is_large=parts > offload.INLINE_PARTS or size > offload.INLINE_BYTES,
    )
    return job, parts, size


async def _refit(
    loader: Loader,
    entry: Entry,
    changes: Mapping[int, Bounds | None],
    format: str,
    reply: v1.ContextResponse,
) -> bytes:
    """The entry's frame with these changes to its attachments, which the reply then reports."""
    frame, dropped = await loader.refit(entry, changes)
    for count, index in enumerate(changes, 1):
        file = entry.attachments[index]
        what = f"{quoted(file.media_type)} of {file.size:,} bytes"
        if index in dropped:
            kind, detail = (
                Fix.DROPPED_MEDIA,
                f"a file, {what}, was left out for the provider's limits",
            )
            saved = estimate.attachment_tokens(file, format) - estimate.NOTE_TOKENS
            reply.estimated_tokens -= saved
        else:
            kind = Fix.CONVERTED_IMAGE
            detail = (
                f"an image, {what} and {file.width}×{file.height} pixels, was scaled or converted"
            )
        reply.repairs.add(seq=entry.turn.seq, kind=kind, detail=detail)
        if count % paging.PAGE_ITEMS == 0:
            await tasks.pause()
    return frame
