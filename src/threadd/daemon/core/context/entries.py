"""Loads turns and files for Context. What is large, or needs a decoder, goes to a worker."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Concatenate, NamedTuple, cast

from threadd import v1
from threadd.common.errors import Error, NotFound
from threadd.common.limits import KIB
from threadd.daemon import tasks
from threadd.daemon.core import artifacts, codec, owners, paging
from threadd.daemon.core.context import estimate, survey, worker
from threadd.daemon.core.context.cache import ThreadCache
from threadd.daemon.core.context.estimate import Attachment, Weight
from threadd.daemon.core.context.media_limits import Bounds
from threadd.daemon.core.context.offload import run
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage.engine import P, Reader, T
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow
from threadd.daemon.workers import child
from threadd.daemon.workers.process import WorkerFailed
from threadd.daemon.workers.standby import Standby
from threadd.formats.messages import speakers
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request.replacements import may_hide_images

# A turn up to this size is decoded on the event loop, and stays in memory during the call.
_SMALL_BYTES = 128 * KIB
# About what one attachment's measures take in the cache.
_MEASURES_BYTES = 256


@dataclass(slots=True)
class Entry:
    """One message of the history."""

    # The turn or, if it is large or holds files, its outline. Its seq is where it is sent.
    turn: v1.Turn
    stored_at: int
    # The size of its stored content, and the number of its parts.
    size: int
    parts: int
    # The weight is without the attachments until `Loader.weigh` has added them.
    weight: Weight
    attachments: Sequence[Attachment]
    # A large turn's frame is read again when it is needed, and only its digest is kept.
    frame: bytes = b""
    digest: bytes = b""


def prompt_within(entry: Entry) -> Entry | None:
    """The system prompt that a user's turn holds, as a turn of its own in the same place."""
    prompts = filter(speakers.is_system_prompt, entry.turn.parts)
    if not (parts := [part for _, part in speakers.attributed("system", prompts)]):
        return None
    turn = v1.Turn(role="system", parts=parts)
    content = turn.SerializeToString()
    turn.seq, weight = entry.turn.seq, estimate.weigh(turn, "")
    return Entry(turn, turn.seq, len(content), len(parts), weight, (), codec.encode(content))


class Refitted(NamedTuple):
    frame: bytes
    # The indexes of the attachments that were left out.
    dropped: frozenset[int]


class Loader:
    """Serves one call. The caller keeps the thread's tip pinned."""

    def __init__(
        self, store: Store, thread: ThreadRow, format: str, helper: Standby[int], cache: ThreadCache
    ) -> None:
        self._store, self._thread, self._format = store, thread, format
        self._helper, self._cache = helper, cache
        self._artifacts: dict[str, v1.Artifact | None] = {}

    async def load(self, seq: int, row: TurnRow) -> Entry:
        size, frame = codec.size(row), row.frame
        if size <= _SMALL_BYTES:
            turn = codec.decode_turn(seq, row)
            held = list(media_in(turn))
            is_own = turn.native.format == self._format
            has_bytes = any(_may_hold_bytes(media, is_own) for media in held)
            if not (has_bytes or may_hide_images(turn, self._format)):
                found = list(survey.attachments_in(turn, self._format)) if held else ()
                weight = estimate.weigh(turn, self._format)
                return Entry(turn, seq, size, len(turn.parts), weight, found, frame)
        digest = await _digest(frame)
        surveyed = await self._cache.get(
            (digest, self._format),
            lambda: self._decoding(worker.survey_turn, frame, self._format),
            lambda made: len(made.outline) + _MEASURES_BYTES * len(made.attachments),
        )
        turn = v1.Turn.FromString(surveyed.outline)
        turn.seq = seq
        if row.replaces_last:
            turn.replaces.first, turn.replaces.last = row.replaces_first, row.replaces_last
        kept = frame if size <= _SMALL_BYTES else b""
        return Entry(
            turn, seq, size, surveyed.parts, surveyed.weight, surveyed.attachments, kept, digest
        )

    async def weigh(self, entry: Entry) -> None:
        """Measure the entry's artifacts, and add all its attachments to its weight."""
        if not entry.attachments:
            return
        measured = []
        tokens, size, thinking = entry.weight
        for attachment in entry.attachments:
            if attachment.artifact_id:
                attachment = await self._measure_artifact(attachment)
            measured.append(attachment)
            tokens += estimate.attachment_tokens(attachment, self._format)
            size += attachment.size if attachment.is_text else 0
            if len(measured) % paging.PAGE_ITEMS == 0:
                await tasks.pause()
        entry.attachments, entry.weight = measured, Weight(tokens, size, thinking)

    async def frame(self, entry: Entry) -> bytes:
        if entry.frame:
            return entry.frame
        seq = entry.stored_at
        [(_, row)] = await paging.read(self._store.engine, history.page, self._thread.tip, seq, seq)
        await tasks.pause()
        return row.frame

    async def artifact(self, attachment: Attachment) -> tuple[bytes, str, str] | None:
        """An artifact's bytes, if they are sent, with its media type and its name."""
        if (found := self._artifacts[attachment.artifact_id]) is None:
            return None
        is_sent = attachment.is_carried or attachment.is_text
        return await self._content(found) if is_sent else b"", found.media_type, found.name

    async def refit(self, entry: Entry, changes: Mapping[int, Bounds | None]) -> Refitted:
        """The turn with some of its images scaled, and some of its files left out."""
        key = entry.digest or await _digest(entry.frame), self._format, *changes.items()
        return await self._cache.get(
            key, lambda: self._refit(entry, changes), lambda made: len(made.frame)
        )

    async def in_worker(
        self, work: Callable[Concatenate[int, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return or raise what `work` does."""
        try:
            return await self._call(work, *args, **kwargs)
        except WorkerFailed as cause:
            raise Error(f"a helper process of the daemon failed ({cause}); try again") from cause

    async def _call(self, work: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        result, error = await self._helper.call(child.run_job, work, *args, **kwargs)  # type: ignore[arg-type]
        if error is not None:
            raise error
        return cast(T, result)

    async def _decoding(
        self, work: Callable[[int, bytes, str, bool], T], data: bytes, kind: str
    ) -> T:
        """Run `work` with decoders or, if a file makes one end the worker, without them."""
        try:
            return await self._call(work, data, kind, True)
        except WorkerFailed:
            return await self.in_worker(work, data, kind, False)

    async def _measure_artifact(self, stated: Attachment) -> Attachment:
        if stated.artifact_id not in self._artifacts:
            owner = owners.of_thread(self._thread)
            found = await paging.read(self._store.engine, _find, owner, stated.artifact_id)
            self._artifacts[stated.artifact_id] = found
        if (found := self._artifacts[stated.artifact_id]) is None:
            return stated
        media_type = stated.media_type or found.media_type

        async def measure() -> Attachment:
            return await self._decoding(worker.measure, await self._content(found), media_type)

        if found.width and found.media_type != "image/gif":
            measured = Attachment(found.media_type, found.size, found.width, found.height)
        else:
            measured = await self._cache.get((found.sha256, media_type), measure)
        measured = survey.carried(measured, self._format, stated.role)
        return measured._replace(artifact_id=stated.artifact_id)

    async def _refit(self, entry: Entry, changes: Mapping[int, Bounds | None]) -> Refitted:
        frame = await self.frame(entry)
        inline = {at for at in changes if changes[at] and not entry.attachments[at].artifact_id}
        originals = (
            await self.in_worker(worker.inline_media, frame, self._format, inline) if inline else {}
        )
        copies = dict[int, tuple[bytes, str] | None].fromkeys(changes)
        for at, bounds in changes.items():
            if bounds:
                found = self._artifacts.get(entry.attachments[at].artifact_id)
                data = await self._content(found) if found else originals.pop(at)
                with suppress(WorkerFailed):  # The image is left out, like any that is damaged.
                    copies[at] = await self._call(worker.scale, data, bounds)
        frame = await self.in_worker(worker.replace_media, frame, self._format, copies)
        return Refitted(frame, frozenset(at for at, copy in copies.items() if copy is None))

    async def _content(self, artifact: v1.Artifact) -> bytes:
        pieces = self._store.engine.blobs.read(bytes.fromhex(artifact.sha256))
        return b"".join([piece async for piece in pieces])


def _may_hold_bytes(media: v1.Media, is_own: bool) -> bool:
    """A turn in the asked format is sent as its native bytes, which cannot name an artifact."""
    return media.url.startswith("data:") if media.url else is_own or not media.artifact_id


async def _digest(frame: bytes) -> bytes:
    return await run(lambda: hashlib.sha256(frame).digest(), in_thread=len(frame) > _SMALL_BYTES)


def _find(txn: Reader, owner: owners.Owner, artifact_id: str) -> v1.Artifact | None:
    try:
        return artifacts.reach(txn, owner, artifact_id)
    except NotFound:
        return None
