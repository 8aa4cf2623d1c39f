"""Redacts a thread's fields, annotations and drafts, and an owner's records. Names artifacts."""

from typing import NamedTuple

import zstandard

from threadd import v1
from threadd.common.errors import Error, Reason, quoted
from threadd.daemon.admin.redaction.job import Job, save
from threadd.daemon.core import annotations, artifacts, codec, integrity, owners, records, threads
from threadd.daemon.core.annotations import Annotation
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.owners import Owner
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import AnnotationsRow, RecordRow, ThreadRow
from threadd.formats import checkpoints
from threadd.formats.redaction import Redactor
from threadd.formats.redaction.records import Rewritten, rewrite
from threadd.formats.redaction.turns import redact_map

_UNSEARCHABLE_TYPES = ("image/", "audio/", "video/")
# A text that is cut by the end of one piece of a file is still found, if it is no longer than this.
_OVERLAP_BYTES = 64 * 1024


async def of_fields(job: Job, thread: ThreadRow) -> None:
    redactor, owner = job.redactor, owners.of_thread(thread)

    def step(txn: Writer) -> None:
        if (row := threads.by_uid(txn, thread.uid)) is not None:
            terms = threads.term_keys(row)
            _redact_fields(row.info, redactor)
            threads.reindex(txn, terms, threads.term_keys(row))
            save(txn, row)

    info, redacted = thread.info, v1.Thread.FromString(thread.info.SerializeToString())
    _redact_fields(redacted, redactor)
    if redacted != info:
        await job.write(step)
        # What follows the first message is not reported, since it changes with that turn.
        redacted.first_message = info.first_message
        redacted.title = info.title if info.title_generated else redacted.title
        if redacted != info:
            job.changed(owner, "fields")
    for name in ("id", "user", "app"):
        if redactor.text(value := getattr(thread.info, name)) != value:
            job.leave(owner, f"the thread's {name}")


def _redact_fields(info: v1.Thread, redactor: Redactor) -> None:
    for name in ("title", "summary", "first_message"):
        setattr(info, name, redactor.excerpt(getattr(info, name)))
    info.cwd = redactor.text(info.cwd)
    info.tags[:] = dict.fromkeys(map(redactor.text, info.tags))
    redact_map(info.metadata, redactor, are_json=False)


async def of_annotations(job: Job, thread: ThreadRow) -> None:
    prefix = keys.annotations(thread.uid)

    def redacted(values: dict[str, str]) -> dict[str, str]:
        redact_map(copy := dict(values), job.redactor, are_json=True)
        return copy

    def has_text(rest: bytes, value: bytes) -> bool:
        row = integrity.unless_damaged(integrity.unseal, AnnotationsRow, prefix + rest, value)
        return row is not None and redacted(dict(row.values)) != dict(row.values)

    def step(txn: Writer, seqs: list[int]) -> None:
        if (row := threads.by_uid(txn, thread.uid)) is not None:
            for seq in seqs:
                old = annotations.of_turn(txn, row, seq)
                pairs = redacted(old).items()
                new = {k: Annotation(v, annotations.terms_of(k, v)) for k, v in pairs}
                annotations.assign(txn, row, seq, dict.fromkeys(old))
                annotations.assign(txn, row, seq, new)
            save(txn, row)

    async for page in job.examine(prefix, has_text):
        if seqs := [keys.parse_number(rest) for rest, has in page if has]:
            await job.write(step, seqs)
            job.changed(owners.of_thread(thread), "annotations")


async def of_drafts(job: Job, thread: ThreadRow) -> None:
    """Each daemon drops the fragments of a thread's drafts when it hears of a redaction."""

    def step(txn: Writer) -> None:
        if (row := threads.by_uid(txn, thread.uid)) is not None:
            save(txn, row)

    async with job.store.with_drafts(thread.uid):
        drafts = job.store.drafts.of(thread.uid)
        deltas = [delta for draft in drafts for delta in draft.since(draft.start).deltas]
    prose = "".join(d.text + d.reasoning + d.tool_call.arguments for d in deltas)
    texts = [prose, *(d.data.value for d in deltas if d.HasField("data"))]
    if any(job.redactor.text(text) != text for text in texts):
        await job.write(step)
        job.changed(owners.of_thread(thread), "drafts")


class _Record(NamedTuple):
    # The new value, or None if the old one holds no text that can be replaced.
    value: bytes | None
    is_incomplete: bool


async def of_records(job: Job, owner: Owner) -> None:
    def look(key: bytes, value: bytes) -> _Record:
        def read() -> _Record:
            return _redacted(key, codec.decode(integrity.parse(RecordRow, value)), job.redactor)

        return integrity.unless_damaged(read) or _Record(None, True)

    async for page in job.examine(keys.record(owner.key), look):
        for key, record in page:
            if record.is_incomplete or job.redactor.is_in(key):
                name = job.redactor.text(key.decode(errors="backslashreplace"))
                problem = "cannot be read whole" if record.is_incomplete else "has it in its key"
                job.leave(owner, f"the record {quoted(name)}, which {problem}")
        if names := [key for key, record in page if record.value is not None]:
            await job.write(_rewrite_records, owner, names, job.redactor)
            job.changed(owner, "records")


def _redacted(key: bytes, value: bytes, redactor: Redactor) -> _Record:
    if not (is_compressed := checkpoints.is_compressed(key, value)):
        content = value
    else:
        try:
            content = checkpoints.decompress(value)
        except zstandard.ZstdError:
            return _Record(None, True)
    new: Rewritten = rewrite(content, redactor)
    if new.data == content:
        return _Record(None, new.is_incomplete)
    return _Record(checkpoints.compress(new.data) if is_compressed else new.data, new.is_incomplete)


def _rewrite_records(txn: Writer, owner: Owner, names: list[bytes], redactor: Redactor) -> None:
    thread = None if owner.thread is None else threads.by_uid(txn, owner.thread.uid)
    if owner.thread is not None and thread is None:
        return  # The thread has been deleted since its records were read.
    for key in dict.fromkeys([*names, checkpoints.EPOCH]):
        if (row := records.live(txn, owner.key, key)) is not None:
            if (value := _redacted(key, codec.decode(row), redactor).value) is not None:
                row.frame = codec.encode(value)
            row.version = txn.now
            records.replace(txn, owner, key, row)
    if thread is not None:
        save(txn, thread)


async def name_artifacts(job: Job, owner: Owner, in_turns: dict[bytes, bool]) -> None:
    """`in_turns` has the artifacts that turns name, each with whether that turn held a text."""
    held = await job.store.read(lambda txn: [row for _, row in references.of(txn, owner.key)])
    found = {row.artifact.id: row.artifact for row in held}
    for id in in_turns:
        if artifact := await job.store.read(artifacts.load, job.namespace, id):
            found.setdefault(artifact.id, artifact)
    for artifact in found.values():
        if job.redactor.text(artifact.name) != artifact.name or await _holds_text(job, artifact):
            job.leave(owner, f"the artifact {artifact.id}")
        elif in_turns.get(bytes.fromhex(artifact.id)):
            job.leave(owner, f"the artifact {artifact.id}, which came with it and may show it")


async def _holds_text(job: Job, artifact: v1.Artifact) -> bool:
    if artifact.media_type.startswith(_UNSEARCHABLE_TYPES):
        return False
    tail = b""
    try:
        async for piece in job.store.engine.blobs.read(bytes.fromhex(artifact.sha256)):
            if job.redactor.is_in(tail + piece):
                return True
            tail = piece[-_OVERLAP_BYTES:]
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        return True
    return False
